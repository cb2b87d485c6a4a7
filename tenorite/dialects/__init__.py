"""The dialects. `mir` has Python's semantics; `llvm` and `nvvm` mirror LLVM IR for NVPTX.

Each dialect is a package with a file for each family of ops. `text` prints and parses modules.
"""
