"""What kernel authors import, and the types that the frontend and the runtime share. No IR."""

from tenorite.lang import atomic, fast, warp

__all__ = ["atomic", "fast", "warp"]
