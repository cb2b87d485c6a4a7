"""The frontend's values, its typing rules, and the emitter that turns them into `mir`.

Start with `values`, for what an expression evaluates to, and `emitter`, which every other part of
the frontend holds as `e`. `inference` says why a kernel may be walked more than once.
"""
