"""The names that kernel authors import. See docs/language.md.

Most functions here are intrinsics: only a signature and a docstring, whose meaning
`frontend/intrinsics/` supplies. Nothing here imports the IR.
"""
