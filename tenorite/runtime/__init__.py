"""Devices, memory, streams, and other libraries' arrays.

`interface` says what a device must do, and `cuda/` and `simulated/` are the two kinds. `devices`
chooses among them. `interop/` describes any library's array as an `ArrayArg`, and `streams` chooses
the stream that a piece of `Work` goes to.
"""
