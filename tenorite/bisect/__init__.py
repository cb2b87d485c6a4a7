"""Finds the pass, and the rewrite in it, after which a command fails. See docs/bisect.md.

`search` runs the command through `trials`, each time with another `limits.Limit` in its
environment, and `report` words the result. In the command's processes, `passes/bisect_steps.py`
obeys the limit, and writes the `events` that the search reads.
"""

from tenorite.config import Variable

LIMIT = Variable("TENORITE_BISECT_LIMIT")
"""How far the optional passes run. If it is empty, the variables below are not read."""
KEEP = Variable("TENORITE_BISECT_KEEP")
"""The names of optional passes that run whatever the limit."""
ALSO = Variable("TENORITE_BISECT_ALSO")
"""The names of required passes that obey the limit too."""
LOG = Variable("TENORITE_BISECT_LOG")
"""The file to which events are appended. Without it, they are described on stderr."""

REQUIRED_PASSES = (
    *("mem2reg", "differentiate", "inline", "lower-dialects", "lower-loops", "lower"),
    *("check-overflow", "insert-polls", "keep-factors"),
    *("tile-inline", "tile-shapes", "tile-warps", "tile-products", "tile-layouts"),
    *("tile-pipeline", "tile-memory", "tile-barriers", "tile-lower"),
)
"""The passes without which a correct kernel may not compile, or may behave otherwise."""
