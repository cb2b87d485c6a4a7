"""Exports the `llvm` and `nvvm` dialects as LLVM IR, and runs LLVM. `nvptx/` makes the PTX."""
