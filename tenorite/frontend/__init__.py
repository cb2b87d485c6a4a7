"""From Python functions to `mir`. `program.py` is the way in."""
