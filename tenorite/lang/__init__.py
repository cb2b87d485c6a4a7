"""What kernel authors import, and the types that the frontend and the runtime share. No IR."""

from tenorite.lang import atomic, block, fast, warp

__all__ = ["atomic", "block", "fast", "warp"]
