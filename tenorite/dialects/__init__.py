"""The IR: `mir` keeps Python's meaning; `llvm` and `nvvm` mirror what the back end is given."""
