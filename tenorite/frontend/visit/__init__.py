"""The walk over a function's syntax tree, which types it and emits its ops in one pass."""
