"""The passes over `mir`, and its lowering to the `llvm` and `nvvm` dialects."""
