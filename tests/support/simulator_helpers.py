"""Helpers for the tests of the simulator's checks."""

import numpy as np
import pytest

import tenorite as tn


def ints(size=1):
    return np.zeros(size, np.int32)


def error_from(kind, run, *arguments):
    """Run a launch that must fail, and return its error."""
    with pytest.raises(kind) as caught:
        run(*arguments)
    assert isinstance(caught.value, tn.KernelError)
    return caught.value


def comment_at(place):
    """Return the comment that ends the source line of an error or of its other thread."""
    return place.location.excerpt()[0].rpartition("# ")[2]
