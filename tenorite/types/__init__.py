"""The type system: the types of a kernel's values, and how annotations and host values get one."""
