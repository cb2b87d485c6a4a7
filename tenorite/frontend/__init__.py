"""The frontend, which turns Python functions into `mir`. `module_builder.py` is its entry point.

Each package imports only those before it: `syntax`, `library`, `core`, `semantics`, `intrinsics`,
`visit`.
"""
