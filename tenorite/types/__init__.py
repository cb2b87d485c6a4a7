"""The type system: the types of a kernel's values, and how annotations and host values get one.

- `core` defines the types, and `aggregates` the kinds of struct, closure and so on.
- `annotations` turns annotations into patterns, and `matching` checks types against those.
- `host_values` flattens host objects into aggregates, and `subclasses` finds the subclasses of
  built-in types that a kernel would misread.
- `reflection`, `enclosing` and `bytecode` inspect functions in the same way on every Python.
- `options` and `device_function` describe a kernel's options and an external CUDA function.

The frontend and the runtime share all of this, so nothing here imports the IR.
"""
