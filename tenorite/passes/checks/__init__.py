"""Inserts overflow checks; then removes checks, hoists them out of loops, or merges them."""

from tenorite.passes.checks.hoist import HoistChecks
from tenorite.passes.checks.merge import MergeChecks
from tenorite.passes.checks.overflow import CheckOverflow
from tenorite.passes.checks.remove import RemoveChecks

__all__ = ["CheckOverflow", "HoistChecks", "MergeChecks", "RemoveChecks"]
