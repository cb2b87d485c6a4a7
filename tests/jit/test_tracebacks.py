"""What a user sees of a mistake: a public class, and few frames of ours."""

import importlib
import os
import pkgutil
import traceback

import numpy as np
import pytest

import tenorite as tn
from tenorite.compat.numba import cuda as numba_cuda

PACKAGE = os.path.dirname(tn.__file__)


def our_frames(error):
    text = "".join(traceback.format_exception(error))
    return text.count(f'File "{PACKAGE}') + text.count('File "<tenorite')


def no_attribute(a):
    a[0] = a.nothing


def incomparable(a):
    a[0] = a[0] < "text"


def divide_by_zero():
    return 1 // 0


def host_error(a):
    a[0] = tn.comptime(divide_by_zero())


def out_of_bounds(a):
    a[len(a)] = 1


def wrong_type(a: tn.Array[tn.i8]):
    a[0] = 1


def in_a_graph(function, a):
    with tn.Graph() as graph:
        tn.kernel(function)[1, 1](a)
    graph.replay()


WAYS = {
    "launch": lambda function, a: tn.kernel(function)[1, 1](a),
    "numba": lambda function, a: numba_cuda.jit(debug=True, opt=False)(function)[1, 1](a),
    "tuned": lambda function, a: tn.autotune([{"block": 32}])(tn.kernel(function)).over(1)(a),
    "graph": in_a_graph,
    "resources": lambda function, a: tn.kernel(function)[1, 1].resources(a),
    "compile": lambda function, a: tn.compile(function, [tn.Array[tn.f64]]),
    "map": lambda function, a: tn.ops.map(lambda x: function((x,)), a),
}


@pytest.mark.parametrize(
    ("way", "mistake", "kind"),
    [
        *((way, no_attribute, tn.CompileError) for way in WAYS),
        *((way, out_of_bounds, tn.KernelError) for way in ("launch", "numba", "tuned", "graph")),
        ("launch", incomparable, tn.CompileError),
        ("launch", host_error, tn.CompileError),
        ("launch", wrong_type, tn.LaunchError),
    ],
)
def test_a_mistake_shows_few_of_our_frames(device, way, mistake, kind):
    with pytest.raises(kind) as caught:
        WAYS[way](mistake, tn.to_device(np.zeros(4)))
        tn.synchronize()
    assert type(caught.value).__name__ == kind.__name__
    assert our_frames(caught.value) <= 6


def test_the_users_frames_stay(sim):
    with pytest.raises(tn.CompileError) as caught:
        tn.kernel(host_error)[1, 1](np.zeros(1))
    text = "".join(traceback.format_exception(caught.value))
    assert "in divide_by_zero" in text and "in test_the_users_frames_stay" in text


def test_our_frames_can_be_asked_for(sim, monkeypatch):
    monkeypatch.setenv("TENORITE_FULL_TRACEBACK", "1")
    with pytest.raises(tn.CompileError) as caught:
        tn.kernel(no_attribute)[1, 1](np.zeros(1))
    assert our_frames(caught.value) > 6


def test_every_class_of_our_errors_is_public():
    def descendants(kind):
        return {kind}.union(*map(descendants, kind.__subclasses__()))

    for module in pkgutil.walk_packages(tn.__path__, "tenorite."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    ours = (
        kind for kind in descendants(tn.TenoriteError) if kind.__module__.startswith("tenorite")
    )
    # The command line prints its own, and raises none.
    names = {kind.__name__ for kind in ours if not kind.__module__.startswith("tenorite.cli")}
    assert names <= set(tn.__all__)
