"""The compiler's run-time library: operations that are easier to read as Python than as IR.

The frontend calls these with `Emitter.call`, and compiles them as it does a user's function, once
for each set of argument types. So they are kernel code: a test of a constant is folded, and `Any`
stands for whatever type the caller passes. The functions under `@intrinsic` have handlers in
`intrinsics/`. An error skips the lines of this package, and points at the user's call.
"""
