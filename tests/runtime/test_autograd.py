"""torch learns of every write, and makes no gradient or graph that leaves a kernel out."""

import warnings
from typing import NamedTuple

import pytest
from launching import launches, refused

import tenorite as tn
from tenorite import ops
from tenorite.jit.fast_launch import MissReason

torch = pytest.importorskip("torch")
# These import torch.cuda, which the stand-in for the driver hides.
flop_counter = pytest.importorskip("torch.utils.flop_counter")
proxy_tensor = pytest.importorskip("torch.fx.experimental.proxy_tensor")
pytest.importorskip("torch._dynamo")
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")


@pytest.fixture(params=["sim", "gpu", "gpu with CPU tensors"])
def where(request):
    """torch's name for the device that the test's tensors are on."""
    request.getfixturevalue(request.param[:3])
    if request.param == "gpu" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return "cuda" if request.param == "gpu" else "cpu"


@pytest.fixture(params=["sim", "gpu", "stand-in"])
def anywhere(request, monkeypatch):
    """Like `where`, for tests that need no results, so that the GPU's paths run without one."""
    request.getfixturevalue("one_gpu" if request.param == "stand-in" else request.param)
    if request.param == "stand-in":
        from fake_driver import pose_as_cuda

        pose_as_cuda(monkeypatch, torch)
    elif request.param == "gpu" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    return "cuda" if request.param == "gpu" else "cpu"


def _double(x, out):
    i = tn.global_idx.x
    if i < len(out):
        out[i] = 2 * x[i]


@pytest.fixture
def double(request):
    """A launch that has already been made with plain tensors, so that it has a fast path."""
    name = "where" if "where" in request.fixturenames else "anywhere"
    launch, device = tn.kernel(_double).over(4), request.getfixturevalue(name)
    for _ in range(2):
        launch(torch.ones(4, device=device), torch.ones(4, device=device))
    return launch


def ones(device, *shape, grad=False, dtype=None):
    return torch.ones(shape or 4, device=device, requires_grad=grad, dtype=dtype)


def assert_no_gradient(result):
    with pytest.raises(tn.LaunchError, match="has no gradient"):
        result.sum().backward()


# Versions


def test_a_launch_bumps_the_version_of_what_it_writes(anywhere, double):
    x, out = ones(anywhere), ones(anywhere, 8)
    for count in range(1, 4):
        double(x, out[4:])
        assert (x._version, out._version) == (0, count)


WRITES = {
    "launch": lambda double, saved: double(torch.ones_like(saved), saved),
    "map": lambda double, saved: ops.map(lambda v: v + 1, saved, out=saved),
    "cumsum": lambda double, saved: ops.cumsum(saved, out=saved),
    "copy": lambda double, saved: tn.zeros(4, tn.f32).copy_to(saved),
}


@pytest.mark.parametrize("write", WRITES)
def test_overwriting_a_saved_tensor_is_noticed(anywhere, double, write):
    saved = ones(anywhere)
    loss = (ones(anywhere, grad=True) * saved).sum()
    WRITES[write](double, saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_repeated_launch_stays_on_the_fast_path(cuda, bindings_made, monkeypatch):
    from fake_driver import pose_as_cuda

    pose_as_cuda(monkeypatch, torch)
    launch, weight, out = tn.kernel(_double).over(4), ones("cpu", grad=True), ones("cpu")
    with torch.no_grad():
        for _ in range(5):
            launch(weight, out)
    assert (len(bindings_made), out._version, out.requires_grad) == (1, 5, False)
    launch(weight, out)
    assert len(bindings_made) == 1 and out.grad_fn


def test_the_fast_path_tells_tensors_apart(cuda, bindings_made, monkeypatch):
    from fake_driver import pose_as_cuda

    pose_as_cuda(monkeypatch, torch)
    launch, a, b = tn.kernel(_double).over(4), ones("cpu", 8), ones("cpu", 8)
    ours = tn.zeros(8, tn.f32)
    calls = [(a, b), (a, a), (b, a), (a[:4], b), (a[::2], b), (a, a[1:]), (ours, b), (a, ours)]
    for call in calls:
        launch.on_miss(MissReason.UNUSUAL, call, {})
    for call in calls:
        launch(*call)
    bindings_made.clear()
    for call in calls:
        launch(*call)
    sent = [op.details for op in launches(cuda)]
    assert sent == sent[: len(calls)] * 3 and not bindings_made


def test_a_graph_tells_torch_at_each_replay(torch_on_gpu):
    x, out = ones(torch_on_gpu, grad=True), ones(torch_on_gpu)
    with tn.Graph() as graph:
        tn.kernel(_double).over(4)(x, out)
    assert out._version == 0
    with torch.no_grad():
        graph.replay()
    assert (out._version, out.requires_grad) == (1, False)
    graph.replay()
    assert_no_gradient(out)


@pytest.fixture(params=["gpu", "stand-in"])
def torch_on_gpu(request, monkeypatch):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
        if not torch.cuda.is_available():
            pytest.skip("this torch has no CUDA")
        return "cuda"
    from fake_driver import pose_as_cuda

    request.getfixturevalue("one_gpu")
    pose_as_cuda(monkeypatch, torch)
    return "cpu"


# Gradients


class Pair(NamedTuple):
    first: object
    second: object


def test_tensors_in_tuples_structs_and_closures(where):
    @tn.kernel
    def spread(f, outs):
        outs[0].first[0] = outs[0].second[0] = outs[1][0] = f()

    weight, both = ones(where, grad=True), ones(where, 2, 4)
    counts = ones(where, dtype=torch.int32)
    spread[1, 1](lambda: weight[0], (Pair(both[0], both[1]), counts))
    both.sum().backward()
    assert weight.grad.tolist() == [2, 0, 0, 0]
    assert (counts._version, counts.requires_grad) == (1, False)


@pytest.mark.parametrize("view", [False, True])
def test_a_leaf_is_written_only_without_gradients(where, double, view):
    leaf = ones(where, grad=True)
    with refused("leaf tensor", "torch.no_grad()"):
        double(ones(where), leaf[:] if view else leaf)
    assert leaf.tolist() == [1] * 4
    with torch.no_grad():
        double(ones(where), leaf[:] if view else leaf)
    assert leaf.tolist() == [2] * 4 and leaf.is_leaf


def test_inference_mode(where, double):
    weight = ones(where, grad=True)
    with torch.inference_mode():
        for _ in range(2):
            double(weight, out := ones(where))
    assert out.tolist() == [2] * 4 and not out.requires_grad


def test_an_operator_adds_no_node_where_none_is_needed(anywhere):
    assert not ops.map(lambda v: v * 2, ones(anywhere)).requires_grad
    with torch.no_grad():
        assert not ops.map(lambda v: v * 2, ones(anywhere, grad=True)).requires_grad


def as_function(double):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            double(x, out := torch.empty_like(x))
            ctx.save_for_backward(x, out)
            return out

        @staticmethod
        def backward(ctx, gradient):
            assert len(ctx.saved_tensors) == 2
            double(gradient, out := torch.empty(4, device=gradient.device))
            return out

        @staticmethod
        def jvp(ctx, tangent):
            return tangent * 2

    return Double.apply


def test_a_launch_in_a_users_function_is_left_alone(where, double):
    x = ones(where, grad=True)
    as_function(double)(x).sum().backward()
    assert x.grad.tolist() == [2] * 4


def test_a_tangent_is_not_dropped(torch_on_gpu):
    where, double = torch_on_gpu, tn.kernel(_double).over(4)
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(ones(where), ones(where))
        with refused("forward-mode tangent"):
            tn.to_device(dual)
        with refused("forward-mode tangent"), tn.Graph():
            double(dual, ones(where))
        double(ones(where), ones(where))
        assert forward_ad.unpack_dual(as_function(double)(dual)).tangent.tolist() == [2] * 4


@pytest.mark.parametrize("transform", ["grad", "vmap", "jacfwd", "functionalize"])
def test_a_function_transform_is_refused(where, double, transform):
    def f(x):
        double(x, out := torch.empty_like(x))
        return out.sum()

    x = ones(where, 2, 4) if transform == "vmap" else ones(where)
    with pytest.raises(tn.LaunchError, match=r"parameter '(x|out)'"):
        getattr(torch.func, transform)(f)(x)


# Tracers


def _module(f):
    return type("Wrapper", (torch.nn.Module,), {"forward": lambda self, x: f(x)})()


def traced(tracer, f, x):
    with warnings.catch_warnings(action="ignore"):
        match tracer:
            case "jit.trace":
                return torch.jit.trace(f, x, check_trace=False)
            case "export":
                return torch.export.export(_module(f), (x,)).module()
        return proxy_tensor.make_fx(f, pre_dispatch=tracer == "pre-dispatch")(x)


TRACERS = ["make_fx", "pre-dispatch", "jit.trace", "export"]


@pytest.mark.parametrize("use", ["launch", "operator", "copy"])
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_keeps_a_call_or_is_refused(where, double, tracer, use):
    def launch(x):
        double(x, out := torch.empty_like(x))
        return out

    def copy(x):
        tn.to_device(x).copy_to(out := torch.empty_like(x))
        return out

    function = {"launch": launch, "operator": lambda x: ops.sum(x), "copy": copy}[use]
    if tracer == "jit.trace" or use == "copy":
        with refused("is being traced", "custom_op"):
            traced(tracer, function, ones(where))
    else:
        x = ones(where) * 5
        assert traced(tracer, function, ones(where))(x).tolist() == function(x).tolist()


@pytest.mark.parametrize("tracer", TRACERS[:3])
def test_the_fast_path_notices_a_tracer(anywhere, double, tracer):
    out, x = ones(anywhere), ones(anywhere)
    if tracer == "jit.trace":
        with refused("is being traced"):
            traced(tracer, lambda x: double(x, out) or out + x, x)
    else:
        assert "tenorite.launch" in traced(tracer, lambda x: double(x, out) or out + x, x).code


@torch.library.custom_op("tenorite_tests::double", mutates_args=())
def custom_double(x: torch.Tensor) -> torch.Tensor:
    return ops.map(lambda v: 2 * v, x)


custom_double.register_fake(torch.empty_like)


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_custom_op_is_traced_with_its_kernel(where, tracer):
    graph = traced(tracer, lambda x: custom_double(x) + 1, ones(where))
    assert graph(ones(where) * 5).tolist() == [11] * 4


def test_jit_traces_a_users_function_with_its_kernel(where, double):
    graph = traced("jit.trace", lambda x: as_function(double)(x) + 1, ones(where))
    assert graph(ones(where) * 5).tolist() == [11] * 4


def test_a_mode_that_makes_no_graph_is_no_obstacle(anywhere, double):
    out = ones(anywhere, 3)
    with flop_counter.FlopCounterMode(display=False), torch.device(anywhere):
        for _ in range(2):
            double(ones(anywhere, 3), out)
    assert out._version == 2


# Results whose elements share memory


@pytest.mark.parametrize("write", ["launch", "map", "cumsum", "copy"])
def test_an_expanded_tensor_cannot_be_written(anywhere, double, write):
    with refused("is a broadcast view"):
        WRITES[write](double, ones(anywhere, 1).expand(4))


def test_windows_that_overlap_cannot_be_an_operators_result(where):
    with refused("share their memory"):
        ops.map(lambda v: v, ones(where, 3, 2), out=ones(where).unfold(0, 2, 1))
    interleaved = ones(where, 8).as_strided((3, 2), (2, 3))
    assert ops.map(lambda v: v + 1, ones(where, 3, 2), out=interleaved).tolist() == [[2, 2]] * 3
