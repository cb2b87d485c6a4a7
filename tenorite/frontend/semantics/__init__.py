"""The meaning of each Python operation on each kind of value, like Triton's `semantic.py`.

`visit/` walks the syntax tree and calls these functions with operands that it has evaluated. They
take the `Emitter` as `e`, emit mir through it, and return the resulting `Value`. An operation on
constants is folded, and emits nothing.
"""
