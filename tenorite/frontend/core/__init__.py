"""The frontend's values, its typing rules, and the emitter that turns them into `mir`."""
