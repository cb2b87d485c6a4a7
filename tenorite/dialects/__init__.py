"""The dialects. `mir` has Python's semantics; `llvm` and `nvvm` mirror LLVM IR for NVPTX."""
