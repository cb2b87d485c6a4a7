"""The scheduler and the checkers. Tenorite compiles this code for the host.

It is the kernel language, with `native.py`'s additions: records in raw memory, and routines that
call one another without being inlined.
"""
