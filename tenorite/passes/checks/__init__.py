"""Takes the cost out of checked indexing: checks are removed, hoisted out of loops, or merged."""

from tenorite.passes.checks.hoist import HoistChecks
from tenorite.passes.checks.merge import MergeChecks
from tenorite.passes.checks.remove import RemoveChecks

__all__ = ["HoistChecks", "MergeChecks", "RemoveChecks"]
