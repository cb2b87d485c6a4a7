"""Exports the `llvm` and `nvvm` dialects as LLVM IR, and runs LLVM. `nvptx/` makes the PTX.

`export` writes a lowered module as LLVM IR text. `worker_pool` sends that to a `worker` process,
which runs LLVM. `nvptx/` has what is particular to NVIDIA, and `metadata` reads what a launcher
must know out of the module.
"""
