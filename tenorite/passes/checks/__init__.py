"""The passes on run-time checks. docs/checks.md describes them for users.

A *check* is a `mir.assert`, and a *wrap* is a `mir.wrap_index`, which adds the size to a negative
index. `check-overflow` inserts checks, and `remove-checks` deletes those that are proved to pass.
`hoist-checks` and `merge-checks` use versioning: a *guard* chooses between a fast version of some
code, which has no checks or wraps, and a *fallback* copy that keeps them.
"""

from tenorite.passes.checks.hoist import HoistChecks
from tenorite.passes.checks.merge import MergeChecks
from tenorite.passes.checks.overflow import CheckOverflow
from tenorite.passes.checks.remove import RemoveChecks

__all__ = ["CheckOverflow", "HoistChecks", "MergeChecks", "RemoveChecks"]
