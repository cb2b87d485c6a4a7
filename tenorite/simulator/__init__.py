"""Runs kernels on the host, one coroutine a thread, and checks what a GPU cannot.

`coroutine` rewrites the lowered module to call `engine`, the scheduler and the checkers.
`launch` drives the two, and `diagnosis` words what they find.
"""
