"""From the `llvm` and `nvvm` dialects to LLVM IR, and from that to PTX."""
