"""The passes over `mir`, and its lowering to the `llvm` and `nvvm` dialects.

`tenorite/pipeline.py` gives their order. Each pass is a frozen dataclass whose `name` is the one
that `tenorite opt -p` takes. `edit.py` and `mir_builder.py` hold the utilities that they share.
"""
