"""The walk over a function's syntax tree, which types it and emits its ops in one pass.

`functions` compiles one function for one set of argument types, with a `FunctionState`. It calls
`statements`, which calls `expressions`; `calls`, `comprehensions`, `patterns` and `loops` handle
those forms. `scope` resolves names, and `cfg_builder` tracks variables along each path.
"""
