"""Launches and operators under torch.compile, torch.export and make_fx, and on fake tensors."""

import dataclasses
import enum
import math
import operator
import runpy
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

import tenorite as tn

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
FakeTensorMode = torch._subclasses.FakeTensorMode
THIS = sys.modules[__name__]

TRACERS = ["compile", "strict", "export", "real", "fake", "symbolic", "dynamic", "inductor"]
every_tracer = pytest.mark.parametrize("tracer", TRACERS)
usually_compile = pytest.mark.usually(tracer=["compile"])
usually_two = pytest.mark.usually(tracer=["compile", "symbolic"])


@pytest.fixture
def where(device):
    """torch's name for the device that the test's tensors are on."""
    if device == "gpu" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    torch.manual_seed(0)
    torch.compiler.reset()
    return "cuda" if device == "gpu" else "cpu"


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def copies(values):
    return [x.detach().clone().requires_grad_(x.requires_grad) for x in values]


def traced(tracer, function, *examples):
    if tracer in ("compile", "dynamic", "inductor"):
        backend = "inductor" if tracer == "inductor" else "aot_eager"
        dynamic = tracer == "dynamic" or None
        return torch.compile(function, fullgraph=True, backend=backend, dynamic=dynamic)
    examples = copies(examples)
    if tracer in ("strict", "export"):
        return torch.export.export(
            Calling(function), (*examples,), strict=tracer == "strict"
        ).module()
    return make_fx(Calling(function), tracing_mode=tracer)(*examples)


def outcome(function, inputs, parameters=()):
    """Return a function's results, its inputs afterwards, and the gradients of a weighted sum."""
    results = function(*(inputs := copies(inputs)))
    results = results if isinstance(results, tuple | list) else [results]
    leaves = [x for x in (*inputs, *parameters) if x.requires_grad]
    ramps = [torch.arange(y.numel(), device=y.device).view(y.shape).cos() for y in results]
    loss = sum((y * ramp).sum() for y, ramp in zip(results, ramps, strict=True))
    return [*results], inputs, torch.autograd.grad(loss, leaves) if leaves else ()


def check(tracer, function, *inputs, expected=None, parameters=()):
    """Compare a traced function with the eager one, on other values than it was traced with."""
    graph = traced(
        tracer, function, *(torch.ones_like(x).requires_grad_(x.requires_grad) for x in inputs)
    )
    actual = outcome(graph, inputs, parameters)  # first, so that no eager call has prepared it
    torch.testing.assert_close(actual, outcome(expected or function, inputs, parameters))
    return graph


def random(where, *shape, grad=False):
    return torch.randn(shape, device=where, requires_grad=grad)


@tn.kernel
def scaled_square(x, out, factor=1.0):
    i = tn.global_idx.x
    if i < len(out):
        out[i] = factor * x[i] * x[i]


def square(x):
    out = torch.empty_like(x)
    scaled_square.over(x.shape[0])(x, out)
    return out


# The ways to launch


@every_tracer
@pytest.mark.usually(tracer=["compile", "strict", "export", "real", "fake", "symbolic"])
def test_a_launch_is_kept_forward_and_backward(where, tracer):
    x = random(where, 9, grad=True)
    check(tracer, lambda x: square(x + 1).sin(), x, expected=lambda x: ((x + 1) ** 2).sin())


@tn.tile_kernel
def tile_square(x, out):
    rows = tn.span(tn.block_idx.x, 32)
    out[rows] = x[rows] * x[rows]


@tn.autotune([{"block": 32, "step": 1}, {"block": 64, "step": 1}])
@tn.kernel
def tuned_square(x, out, step: tn.Const[int]):
    i = tn.global_idx.x * step
    if i < len(out):
        out[i] = x[i] * x[i]


PLAIN_LAUNCH, TUNED_LAUNCH = scaled_square[2, 32], tuned_square.over(64)
LAUNCHES = {
    "index": lambda n: scaled_square[tn.cdiv(n, 4), 4],
    "configure": lambda n: scaled_square.configure((tn.cdiv(n, 32), 1), block=32, shared=8 * n),
    "kept": lambda n: PLAIN_LAUNCH,
    "tile": lambda n: tile_square.over(tn.cdiv(n, 32)),
    "tile index": lambda n: tile_square[tn.cdiv(n, 32)],
    "tuned": lambda n: tuned_square.over(n),
    "tuned grid": lambda n: tuned_square[lambda config: tn.cdiv(n, config["block"])],
    "tuned and kept": lambda n: TUNED_LAUNCH,
}


@every_tracer
@pytest.mark.parametrize("form", LAUNCHES)
@pytest.mark.usually(tracer=["dynamic", "symbolic"], form=["kept", "tile", "tuned grid"])
def test_each_form_of_launch(where, tracer, form):
    launch_for = LAUNCHES[form]

    def function(x):
        launch_for(x.shape[0])(x, out=(out := torch.empty_like(x)))
        return out

    graph = check(tracer, function, random(where, 9, grad=True), expected=torch.square)
    if tracer in ("dynamic", "symbolic"):
        with torch.compiler.set_stance("fail_on_recompile"):
            x = random(where, 50, grad=True)
            torch.testing.assert_close(outcome(graph, [x]), outcome(torch.square, [x]))


@pytest.mark.parametrize("tracer", ["real", "symbolic"])
def test_make_fx_refuses_other_sizes_than_its_grid_was_fixed_for(where, tracer):
    graph = traced(tracer, lambda x: scaled_square[1, len(x)](x, x), random(where, 4))
    with pytest.raises(tn.LaunchError, match=r"traced for a size of 4.* shape \(5,\)"):
        graph(random(where, 5))


class Pair(NamedTuple):
    first: Any
    second: Any


@dataclasses.dataclass(frozen=True)
class Affine:
    weight: Any
    bias: float


class Sign(enum.Enum):
    PLUS, MINUS = 1, -1


@tn.kernel
def mixed(
    pair, affine, arrays, f, sign, dtype: tn.Const, count: tn.Const[int], *, out, nothing=None
):
    i = tn.global_idx.x
    if i < len(out):
        scratch = tn.local(count, dtype)
        scratch[count - 1] = pair.first[i] * pair.second[1] + pair.second[0][i]
        value = f(scratch[count - 1] * affine.weight[i] + affine.bias, i) + arrays[1][i]
        out[i] = value if sign is Sign.PLUS else -value


@every_tracer
@pytest.mark.usually(tracer=["dynamic", "symbolic"])
def test_each_kind_of_argument(where, tracer):
    def function(x, y):
        out, z, n = torch.zeros_like(x), x.cos(), x.shape[0]

        def f(value: tn.f32, i, shift=0.25, *, times=lambda a, b: a * b):
            return times(value, z[i]) + n + shift

        pair, affine = Pair(x, (y, 3)), Affine(y + 1, 1.0 / n)
        mixed.over(n)(pair, affine, [x, z], f, Sign.MINUS, torch.float32, n // 3, out=out)
        return out

    def expected(x, y):
        return -(((x * 3 + y) * (y + 1) + 1 / len(x)) * x.cos() + len(x) + 0.25 + x.cos())

    graph = check(tracer, function, *(random(where, 7, grad=True) for _ in "xy"), expected=expected)
    if tracer == "dynamic":  # the constant changes, which compiles again
        x, y = random(where, 12), random(where, 12)
        torch.testing.assert_close(graph(x, y), expected(x, y))


class Layer(torch.nn.Module):
    def __init__(self, where):
        super().__init__()
        self.weight, self.power = torch.nn.Parameter(random(where, 6)), 2
        self.kept = scaled_square

    @tn.kernel
    def multiply(self, x, out):
        i = tn.global_idx.x
        if i < len(out):
            out[i] = x[i] * self.weight[i] * self.power

    def forward(self, x):
        self.multiply.over(len(x))(x, out := torch.empty_like(x))
        self.kept[1, 6](x, squares := torch.empty_like(x))
        return tn.ops.map(lambda value: value * self.weight[0], out) + squares


@pytest.mark.parametrize("tracer", ["compile", "strict", "export", "inductor"])
@pytest.mark.usually(tracer=["compile", "export"])
def test_a_modules_parameters_reach_its_kernels(where, tracer):
    layer, x = Layer(where), random(where, 6, grad=True)
    if tracer in ("strict", "export"):
        graph = torch.export.export(layer, (x,), strict=tracer == "strict").module()
    else:
        graph = traced(tracer, layer)
    expected = outcome(lambda x: x * (2 * layer.weight * layer.weight[0] + x), [x], [layer.weight])
    torch.testing.assert_close(outcome(graph, [x], [*graph.parameters()]), expected)


def test_scalars_that_change_need_no_compile_each(where):
    def function(x, factor, count):
        scaled_square.over(count)(x, out := torch.zeros_like(x), factor)
        scaled_square.over(count)(out, again := torch.zeros_like(x), factor=count)
        return again

    graph, x = traced("compile", function), random(where, 4)
    for step in range(12):
        factor, count = 0.1 + step, 4 + step
        torch.testing.assert_close(graph(x, factor, count), count * (factor * x * x) ** 2)


@pytest.mark.thorough
def test_numpys_values_are_kept_by_torch_compile(where):
    table = np.arange(4, dtype=np.float32)

    def function(x):
        scaled_square.over(4)(table, out := torch.empty_like(x), tn.f32(3))
        return out + x

    check("compile", function, random(where, 4))


@every_tracer
@usually_compile
def test_a_derivative_kernel_is_kept(where, tracer):
    def function(x, dy):
        dx, y = torch.zeros_like(x), torch.empty_like(x)
        scaled_square.backward.over(x.shape[0])(tn.Dual(x, dx), tn.Dual(y, dy.clone()))
        return dx

    check(tracer, function, random(where, 5), random(where, 5), expected=lambda x, dy: 2 * x * dy)


@pytest.mark.thorough
@pytest.mark.parametrize("tracer", ["dynamic", "symbolic"])
def test_kernels_from_ir_and_from_numba(where, tracer, tmp_path):
    from tenorite.compat.numba import cuda

    x = random(where, 5)
    file = tmp_path / "square.mlir"
    file.write_text(tn.compile(scaled_square, (x, x.clone(), 1.0)).stages["mir"])
    loaded = tn.load_ir(file).scaled_square

    @cuda.jit
    def negate(a):
        if (i := cuda.grid(1)) < len(a):
            a[i] = -a[i]

    def function(x):
        loaded.over(x.shape[0])(x, out := torch.empty_like(x), 3.0)
        negate[x.shape[0], 1](out)
        return out

    check(tracer, function, x, expected=lambda x: -3 * x * x)


@pytest.mark.thorough
def test_the_pages_example_runs(where, tmp_path):
    page = (Path(__file__).parents[2] / "docs/torch_compile.md").read_text("utf-8")
    source = page.split("```python\n")[1].split("```")[0]
    script = tmp_path / "example.py"
    script.write_text(source.replace("torch.cuda.is_available()", str(where == "cuda")))
    runpy.run_path(str(script))


@tn.kernel
def show(x):
    print("first", x[0])


@every_tracer
@usually_compile
def test_a_launch_that_writes_nothing_still_runs(where, tracer, capfd):
    def function(x):
        show[1, 1](x + 1)
        return x * 2

    graph = traced(tracer, function, x := torch.ones(2, device=where))
    tn.synchronize(), capfd.readouterr()
    graph(x), tn.synchronize()
    assert capfd.readouterr().out == "first 2.0\n"


# Mutation


@tn.kernel
def running_products(source, target):
    for i in range(len(target)):
        target[i] = target[i] + source[i] * source[i]


def test_exactly_the_written_tensors_are_declared(where):
    graph = traced(
        "fake", lambda x, y: running_products[1, 1](x, y), *torch.ones(2, 4, device=where)
    )
    x, y, node, _ = graph.graph.nodes
    assert (node.target, node.args[1:3]) == (torch.ops.tenorite.launch.default, ([x], [y]))


VIEWS = {
    "apart": lambda b: (b[0], b[1]),
    "columns": lambda b: (b[:, 0], b[:, 1]),
    "same": lambda b: (b[0],) * 2,
    "equal": lambda b: (b[1], b[1]),
    "shifted": lambda b: (b.view(-1)[2:7], b.view(-1)[3:8]),
    "crossing": lambda b: (b[0], b[:, 0]),
    "broadcast": lambda b: (b[1, :1].expand(4), b[1]),
}


@every_tracer
@pytest.mark.parametrize("views", VIEWS)
@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.usually(tracer=["compile"], views=["columns", "same", "shifted"], grad=[True])
def test_views_of_one_tensor(where, tracer, views, grad):
    def function(x):
        buffer = x * 0.5
        before = buffer + 1
        running_products[1, 1](*VIEWS[views](buffer))
        return before, buffer

    check(tracer, function, random(where, 4, 4, grad=grad and views != "broadcast"))


@tn.kernel
def reverse(source, target):
    for i in range(len(target)):
        target[i] = source[len(target) - 1 - i] + 1


@tn.kernel
def step(state, x, out):
    i = tn.global_idx.x
    out[i] = state[i] * x[i]
    state[i] += 1


class Stateful(torch.nn.Module):
    def __init__(self, where):
        super().__init__()
        self.counts = torch.nn.Buffer(torch.arange(4.0, device=where))

    def forward(self, x):
        step[1, 4](self.counts.detach(), x, out := torch.empty_like(x))
        running_products[1, 1](x, row := torch.outer(x, x)[1].clone())
        product = tn.ops.map(operator.mul, scales := x.cos(), x)
        return out, row, product, scales.add_(1)


@pytest.mark.thorough
@pytest.mark.parametrize("grad", [False, True])
def test_inductor_uses_the_values_from_before_a_write(where, grad):
    x, old = random(where, 4, grad=grad), torch.arange(4.0, device=where)
    expected = outcome(lambda x: (old * x, x[1] * x + x * x, x.cos() * x, x.cos() + 1), [x])
    torch.testing.assert_close(outcome(traced("inductor", Stateful(where)), [x]), expected)


def test_an_input_that_changes_after_it_is_read_is_an_error_at_backward(where):
    def function(x, scales):
        product = tn.ops.map(operator.mul, scales[1], x)
        scales.add_(1)
        return product

    x, scales = random(where, 4, grad=True), torch.ones(2, 4, device=where)
    torch.testing.assert_close(product := traced("compile", function)(x, scales), x)
    with pytest.raises(tn.LaunchError, match="modifies in place an input or a buffer that map"):
        product.sum().backward()


@pytest.mark.thorough
@pytest.mark.parametrize("grad", [False, True])
def test_inductor_keeps_equal_tensors_apart(where, grad):
    def function(x):
        reverse[1, 1](source := x.sin(), copy := source.clone())
        reverse[1, 1](torch.zeros_like(x), zeros := torch.zeros_like(x))
        tn.ops.matmul(square := torch.outer(x, x), square, out=(product := square.clone()))
        return copy, zeros + x, product

    check("inductor", function, random(where, 6, grad=grad))


@tn.kernel
def square_each(sources, targets):
    for n in range(len(sources)):
        targets[n][tn.global_idx.x] = sources[n][tn.global_idx.x] ** 2


@pytest.mark.thorough
@every_tracer
def test_a_list_of_equal_tensors_is_written(where, tracer):
    def function(x):
        square_each[1, 4]([x, x + 1, x], targets := [torch.zeros_like(x) for _ in range(3)])
        return targets

    check(tracer, function, random(where, 4, grad=True))


@every_tracer
@usually_compile
def test_an_input_is_written_through_a_view(where, tracer):
    def function(x, y):
        running_products[1, 1](x, y[1])
        return y.sum()

    check(tracer, function, random(where, 4), random(where, 2, 4))


@pytest.mark.thorough
@pytest.mark.parametrize("tracer", ["compile", "inductor"])
def test_overlapping_inputs_in_inference_mode(where, tracer):
    def function(x):
        running_products[1, 1](x[:-1], x[1:])
        return square(x)

    with torch.inference_mode():
        check(tracer, function, random(where, 5) / 4)


# The host's state

FACTOR, WEIGHTS, TOTAL, TABLE = 2.0, None, None, np.ones(4, np.float32)


@tn.kernel
def weigh(x, out):
    i = tn.global_idx.x
    if i < len(out):
        out[i] = x[i] * WEIGHTS[i] * FACTOR * TABLE[i]
        tn.atomic.add(TOTAL, 0, 1)


def weighed(x):
    weigh.over(4)(x, out := torch.empty_like(x))
    return out


@pytest.fixture
def host_state(where, monkeypatch):
    monkeypatch.setattr(THIS, "FACTOR", 2.0)
    monkeypatch.setattr(THIS, "TABLE", np.ones(4, np.float32))
    monkeypatch.setattr(THIS, "WEIGHTS", random(where, 4, grad=True))
    monkeypatch.setattr(THIS, "TOTAL", torch.zeros(1, dtype=torch.int32, device=where))


@every_tracer
@usually_two
def test_global_tensors_are_read_written_and_differentiated(where, tracer, host_state):
    def function(x):
        return tn.ops.map(lambda value: value + WEIGHTS[1], weighed(x))

    x = random(where, 4, grad=True)
    graph = traced(tracer, function, x)
    TOTAL.zero_()
    leaves = [] if tracer in ("strict", "export") else [WEIGHTS]  # torch.export detaches a global
    expected = outcome(lambda x: 2 * x * WEIGHTS + WEIGHTS[1], [x], leaves)
    torch.testing.assert_close(outcome(graph, [x], leaves), expected)
    assert TOTAL.item() == 4


@every_tracer
@usually_two
def test_a_changed_global_is_followed(where, tracer, host_state):
    graph = traced(tracer, weighed, x := random(where, 4, grad=True))
    for step in range(12):
        THIS.FACTOR, TABLE[0] = float(step % 2), step
        if tracer in ("compile", "dynamic", "inductor"):
            THIS.WEIGHTS = random(where, 4, grad=True)
        scale = FACTOR * WEIGHTS * torch.tensor(TABLE, device=where)
        torch.testing.assert_close(outcome(graph, [x]), outcome(scale.mul, [x]))


@pytest.mark.parametrize("tracer", ["compile", "inductor"])
@usually_compile
def test_a_global_that_changes_before_the_backward_pass_is_an_error(where, tracer, host_state):
    graph, x = traced(tracer, weighed), random(where, 4, grad=True)
    results = []
    for THIS.FACTOR in (1.0, 2.0, 3.0):
        results.append(graph(x).sum())
    for result in results[:2]:
        with pytest.raises(tn.LaunchError, match="has changed since the forward pass"):
            result.backward()
    results[2].backward()
    torch.testing.assert_close(x.grad, 3 * WEIGHTS)


def test_a_gpus_fast_path_takes_the_graphs_tensor_for_a_global(one_gpu, bindings_made, monkeypatch):
    from fake_driver import pose_as_cuda

    pose_as_cuda(monkeypatch, torch)
    total = torch.zeros(1)

    @tn.kernel
    def count(x):
        total[0] += x[0]

    graph = traced("real", lambda x: count[1, 1](x), x := torch.ones(1))
    key, copy = next(node.args[0] for node in graph.graph.nodes if node.args), total.clone()
    version = total._version
    for _ in range(3):
        bindings_made.clear()
        torch.ops.tenorite.launch(key, [x], [copy], [])
    assert (total._version, copy._version, bindings_made) == (version, 3, [])


def test_a_closures_new_value_is_followed(where):
    def make(shift):
        return lambda value: value + shift

    graph, x = traced("compile", lambda f, x: tn.ops.map(f, x)), random(where, 4)
    for shift in (1.0, 2.0, 3.0):
        torch.testing.assert_close(graph(make(shift), x), x + shift)


class Settings:
    shift = 0.0


SETTINGS = Settings()


@pytest.mark.parametrize("holder", ["global", "attribute", "cell"])
@pytest.mark.usually(holder=["global"])
def test_an_assignment_in_the_compiled_function_breaks_the_graph(where, holder, host_state):
    offset = SETTINGS.shift = 0.0

    @tn.kernel
    def fill(out):
        out[0] = FACTOR + SETTINGS.shift + offset

    def function(x):
        global FACTOR
        nonlocal offset
        if holder == "global":
            FACTOR = 7.0
        elif holder == "attribute":
            SETTINGS.shift = 5.0
        else:
            offset = 5.0
        fill[1, 1](out := torch.empty_like(x))
        return out

    x = random(where, 1)
    with pytest.raises(Exception, match="which the compiled function has assigned"):
        traced("compile", function)(x)
    assert torch.compile(function, backend="aot_eager")(x).item() == 7


def test_a_graph_refuses_a_kernel_that_now_writes_another_tensor(where):
    is_swapped = False

    @tn.kernel
    def either(a, b):
        if is_swapped:
            a[0] = 1
        else:
            b[0] = 1

    a, b = torch.zeros(2, 1, device=where)
    graph, compiled = (
        traced(t, lambda a, b: either[1, 1](a, b), a, b) for t in ("fake", "compile")
    )
    compiled(a.clone(), b.clone())
    is_swapped = True
    with pytest.raises(tn.LaunchError, match="has changed since this graph was traced"):
        graph(a, b)
    compiled(a := a.clone(), b := b.clone())
    assert (a.item(), b.item()) == (1, 0)


# Operators

OPERATORS = {
    "map": lambda x, w: tn.ops.map(lambda a, b, c: math.tanh(a) * b + c, x, w, 2),
    "map twice": lambda x, w: tn.ops.map(operator.mul, x, x) + w,
    "map capturing": lambda x, w: tn.ops.map(lambda a: a * w[1] + x.shape[0], x.T),
    "map to out": lambda x, w: tn.ops.map(lambda a, b: a * b, x, w, out=torch.empty_like(x.T).T),
    "map in place": lambda x, w: tn.ops.map(lambda a, b: a * b, (y := x + 1), w, out=y),
    "matmul": lambda x, w: tn.ops.matmul(x, b=(x * w).T),
    "vector product": lambda x, w: tn.ops.matmul(x[None], w),
    "epilogue": lambda x, w: tn.ops.matmul(x.T, x, epilogue=lambda v, r, c: v * w[c]),
    "softmax": lambda x, w: tn.ops.softmax(x * w),
    "softmax to out": lambda x, w: tn.ops.softmax(x * w, out=torch.empty_like(x)),
    "layer_norm": lambda x, w: tn.ops.layer_norm(x, w, w, eps=1e-3),
    "rms_norm": lambda x, w: tn.ops.rms_norm(x, weight=w),
    "cross_entropy": lambda x, w: tn.ops.cross_entropy(x * w, tn.ops.argmin(x, axis=1)),
    "unreduced cross_entropy": lambda x, w: tn.ops.cross_entropy(
        x * w, targets=tn.ops.argmax(x, axis=-1), reduction="none", label_smoothing=0.25
    ),
    "mean": lambda x, w: tn.ops.mean(x * w, axis=0) + tn.ops.mean(x),
    "extremes": lambda x, w: tn.ops.max(x * w, axis=1) + tn.ops.min(x),
    "sum": lambda x, w: tn.ops.sum(x * w, axis=-1) + tn.ops.sum(x),
    "reduce": lambda x, w: tn.ops.reduce(max, x * w, -math.inf, axis=(0,), transform=lambda a: -a),
    "cumsum": lambda x, w: tn.ops.cumsum((x * w).T),
    "scan": lambda x, w: tn.ops.scan(operator.add, x * w, 1.0, exclusive=True),
    "cumsum along an axis": lambda x, w: tn.ops.cumsum(x * w, axis=0),
    "sort along an axis": lambda x, w: tn.ops.sort(x * w, axis=0),
    "flattening sort": lambda x, w: tn.ops.sort(x * w, axis=None),
    "topk": lambda x, w: operator.mul(*tn.ops.topk(x * w, 2)),
    "sort": lambda x, w: tn.ops.sort(w, x[0], descending=True),
}


@every_tracer
@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.usually(tracer=["dynamic"], name=["map capturing", "map in place", "softmax", "sum"])
def test_each_operator(where, tracer, name):
    function = OPERATORS[name]
    graph = check(tracer, function, random(where, 3, 8, grad=True), random(where, 8, grad=True))
    if tracer in ("dynamic", "symbolic"):
        inputs = random(where, 5, 16, grad=True), random(where, 16, grad=True)
        torch.testing.assert_close(outcome(graph, inputs), outcome(function, inputs))


@pytest.mark.thorough
@every_tracer
def test_an_operators_function_writes_what_it_captures(where, tracer):
    def function(x):
        count = torch.zeros(1, dtype=torch.int32, device=x.device)

        def counting(value):
            tn.atomic.add(count, 0, 1)
            return 2 * value

        return tn.ops.map(counting, x), count

    check(tracer, function, random(where, 5))


@tn.kernel
def clamped_cube(x, out):
    out[tn.global_idx.x] = math.pow(min(max(x[tn.global_idx.x], -0.5), 0.5), 3)


def test_the_builtins_that_export_replaces_keep_their_meaning(where):
    def function(x):
        clamped_cube[1, 4](x, out := torch.empty_like(x))
        return tn.ops.map(max, out, x)

    check("export", function, random(where, 4, grad=True))


def test_an_operator_is_compiled_by_itself(where):
    x = random(where, 2, 8)
    torch.testing.assert_close(traced("compile", tn.ops.softmax)(x), x.softmax(-1))


@pytest.mark.thorough
def test_a_product_follows_autocast(where):
    def function(a, b):
        with torch.autocast(where, torch.bfloat16):
            return tn.ops.matmul(a @ b, b)

    check("compile", function, random(where, 8, 8), random(where, 8, 8))


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("kind", ["meta", "fake"])
@pytest.mark.usually(name=["map capturing", "rms_norm", "sum"])
def test_operators_describe_their_results(where, name, kind):
    def describe(results):
        results = results if isinstance(results, tuple) else [results]
        return [(y.shape, y.dtype, y.stride(), y.requires_grad) for y in results]

    inputs = random(where, 3, 8, grad=True), random(where, 8, grad=True)
    convert = FakeTensorMode().from_tensor if kind == "fake" else lambda x: x.to("meta")
    results = OPERATORS[name](*map(convert, inputs))
    assert describe(results) == describe(OPERATORS[name](*inputs))


def test_results_have_their_dtypes_with_no_memory(sim):
    huge = torch.empty((1 << 20, 1 << 16), dtype=torch.int8, device="meta")
    assert (total := tn.ops.sum(huge, axis=0)).dtype == torch.int64 and total.is_meta
    assert tn.ops.map(lambda value: value > 0, huge).dtype == torch.bool
    with FakeTensorMode():
        q = torch.empty((1, 2, 32, 64), dtype=torch.float16, device="cuda")
        out = tn.ops.attention(q, q, q, causal=True)
    assert (out.shape, out.dtype, out.device) == (q.shape, q.dtype, q.device)
    with pytest.raises(tn.LaunchError, match="their inner sizes, 3 and 2, must be equal"):
        tn.ops.matmul(*[torch.empty((2, 3), device="meta")] * 2)


@pytest.mark.parametrize("form", ["index", "tile", "tuned"])
def test_a_launch_on_meta_tensors_does_nothing(sim, form):
    x = torch.empty(8, device="meta", requires_grad=True)
    LAUNCHES[form](8)(x, out := torch.empty(8, device="meta"))
    out.sum().backward()
    assert x.grad.is_meta and x.grad.shape == (8,)


# Backward passes


@tn.kernel
def through_bits(x, out):
    i = tn.global_idx.x
    if i < len(out):
        out[i] = tn.bitcast(tn.bitcast(x[i], tn.i32) & 0x7FFFFFFF, tn.f32)  # the cause


@every_tracer
@usually_compile
def test_a_kernel_with_no_derivative_raises_at_backward(where, tracer):
    def function(x):
        through_bits.over(4)(x, out := torch.empty_like(x))
        return out

    x = random(where, 4, grad=True)
    torch.testing.assert_close(out := traced(tracer, function, x)(x), x.abs())
    with pytest.raises(tn.CompileError, match=r"(?s)# the cause.*tn\.custom_gradient"):
        out.sum().backward()


@pytest.mark.parametrize("tracer", ["real", "fake", "symbolic"])
@pytest.mark.usually(tracer=["real", "symbolic"])
def test_make_fx_keeps_a_backward_pass(where, tracer):
    def function(x):
        return torch.autograd.grad(tn.ops.sum(square(x)), x)[0]

    graph = traced(tracer, function, random(where, 5, grad=True))
    torch.testing.assert_close(graph(x := random(where, 5)), 2 * x)


class SquareWithRule(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return square(x)

    @staticmethod
    def backward(ctx, gradient):
        return square(ctx.saved_tensors[0]) * gradient


def test_a_users_rule_applies_to_a_tensor_that_a_launch_has_written(where):
    def function(x):
        buffer = x.new_zeros(10)
        scaled_square.over(5)(x, buffer[5:])
        ruled = SquareWithRule.apply(buffer), SquareWithRule.apply(square(x))
        return *ruled, buffer.requires_grad * x

    check("compile", function, random(where, 5, grad=True))


@pytest.mark.thorough
@pytest.mark.parametrize("tracer", ["compile", "inductor"])
def test_a_users_function_and_checkpointing(where, tracer):
    from torch.utils.checkpoint import checkpoint

    def function(x):
        inner = checkpoint(lambda x: square(tn.ops.softmax(x)), x, use_reentrant=False)
        return SquareWithRule.apply(inner)

    check(tracer, function, random(where, 5, grad=True))


# What a graph cannot keep


def test_another_librarys_output_breaks_the_graph_or_is_refused(where):
    out = tn.zeros(4, tn.f32)

    def function(x):
        scaled_square.over(4)(x + 1, out)
        return x

    x = random(where, 4)
    with pytest.raises(tn.LaunchError, match="writes parameter 'out', which a graph cannot follow"):
        traced("real", function, x)
    with pytest.raises(Exception, match="DeviceArray is not a torch tensor"):
        traced("compile", function)(x)
    torch.compile(function, backend="aot_eager")(x)
    np.testing.assert_allclose(out.numpy(), ((x + 1) ** 2).cpu().numpy(), rtol=1e-6)


def test_a_mistake_is_reported_as_it_is_without_a_tracer(where):
    def function(x):
        scaled_square.over(4)(x)
        return x

    x = random(where, 4)
    for run in (
        torch.compile(function, backend="aot_eager"),
        make_fx(function, tracing_mode="fake"),
    ):
        with pytest.raises(tn.LaunchError, match="missing a required argument: 'out'"):
            run(x)


@pytest.mark.thorough
def test_a_launchs_other_uses_go_round_the_compiler(where):
    def function(x):
        usage = PLAIN_LAUNCH.resources(x, x), scaled_square[2, 32].resources(x, x)
        return x + PLAIN_LAUNCH.config.grid[0] + scaled_square.over(600).config.grid[0], usage

    x = random(where, 4)
    result, (first, second) = torch.compile(function, backend="aot_eager")(x)
    assert first == second and torch.equal(result, x + 2 + 3)
