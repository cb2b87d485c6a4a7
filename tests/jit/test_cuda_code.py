"""Loading CUDA C++, PTX and cubins; and calling `__device__` functions."""

import gc
import pickle
import runpy
import sys

import numpy as np
import pytest
import toolchain
from toolchain import ROOT, assemble

import tenorite as tn
from tenorite.compiler.cuda_cpp import parameters
from tenorite.compiler.cuda_cpp.parameters import ParameterSlot
from tenorite.toolkit import libraries, nvrtc, programs
from tenorite.types.core import BOOL, F16, F32, F64, FLOAT, I8, I32, I64, INT, U8, U64, ArrayType

SOURCE = """
#include <cuda_fp16.h>
__device__ int calls;
enum class Mode : unsigned char { plain, negated };

__global__ void saxpy(int n, float alpha, const float* __restrict__ x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += alpha * x[i];
}
extern "C" __global__ void mixed(bool on, char c, double* out, __half h, Mode m, long big, void*) {
  *out = on ? (m == Mode::negated ? -1 : 1) * (c + (double)(float)h + big) : 0;
}
namespace ns { template <class T, int N> __global__ void fill(T* out) { *out = N + calls++; } }
__global__ void count(int* out) { *out = calls; }
__global__ void by_value(int2 pair) {}

template <class T> __device__ T twice(T x) { return x + x; }
__device__ bool is_odd(signed char x) { return x & 1; }
__device__ double dot(const double* a, const double* b, int n) {
  double total = 0;
  while (n--) total += a[n] * b[n];
  return total;
}
__device__ void bump(long long* counter) { atomicAdd((unsigned long long*)counter, 1); }
"""
PTX = """.version 7.0
.target sm_75
.address_size 64
// .entry commented(.param .u32 a)
.visible .entry _Z3putPffj(.param .u64 p, .param .f32 x, .param .u32 at) {
  .reg .b64 %rd<3>; .reg .f32 %f; .reg .b32 %r;
  ld.param.u64 %rd0, [p]; ld.param.f32 %f, [x]; ld.param.u32 %r, [at];
  mad.wide.u32 %rd1, %r, 4, %rd0;
  st.f32 [%rd1], %f;
}
.visible .func (.param .b32 result) halve(.param .b32 x) {
  .reg .f32 %f;
  ld.param.f32 %f, [x]; mul.f32 %f, %f, 0.5; st.param.f32 [result], %f;
  ret;
}
"""


@pytest.fixture(autouse=True)
def tools():
    toolchain.nvrtc()


@pytest.fixture
def module():
    return tn.CudaModule(source=SOURCE)


# Launching


def test_cpp_tells_its_parameters_types(module):
    names = ["saxpy", "mixed", "ns::fill<double, 3>", "by_value"]
    kernels = module._code.image("sm_80", names).kernels
    pointer = ParameterSlot(8, "p", F32)
    numbers = [ParameterSlot(ty.size, "if", ty) for ty in (BOOL, I8, F16, U8, I64, I32, F32)]
    assert kernels["saxpy"].slots == [*numbers[5:], pointer._replace(is_const=True), pointer]
    assert kernels["mixed"].slots == [
        *numbers[:2],
        ParameterSlot(8, "p", F64),
        *numbers[2:5],
        ParameterSlot(8, "p"),
    ]
    assert kernels["ns::fill<double, 3>"] == (
        "_ZN2ns4fillIdLi3EEEvPT_",
        [ParameterSlot(8, "p", F64)],
    )
    assert kernels["by_value"].slots == [ParameterSlot(0, "")]


def test_ptx_tells_less():
    assert parameters.slots_in_ptx(PTX) == {
        "_Z3putPffj": [ParameterSlot(8, "pi"), ParameterSlot(4, "f"), ParameterSlot(4, "i")]
    }


FLOATS = ArrayType(F32, (None,), "contiguous")


@pytest.mark.parametrize(
    ("slot", "ty", "outcome"),
    [
        (ParameterSlot(4, "if", F32), INT, F32),
        (ParameterSlot(4, "if", I32), FLOAT, "must be i32, not float"),
        (ParameterSlot(1, "if", BOOL), INT, "must be bool"),
        (ParameterSlot(8, "if", I64), FLOATS, "must be i64"),
        (ParameterSlot(8, "p", F64), FLOATS, "must be a pointer to f64"),
        (ParameterSlot(8, "p"), FLOATS, FLOATS),
        (ParameterSlot(8, "p"), ArrayType(F32, (None, None), "unit"), "must be contiguous"),
        (ParameterSlot(8, "p"), INT, "np.uint64"),
        (ParameterSlot(8, "p"), U64, U64),
        (ParameterSlot(4, "f"), INT, F32),
        (ParameterSlot(4, "i"), INT, I32),
        (ParameterSlot(4, "i"), F32, "4-byte integer"),
        (ParameterSlot(4, "i"), FLOATS, "4-byte integer"),
        (ParameterSlot(4), INT, "NumPy scalar"),
        (ParameterSlot(4), F64, "4-byte value"),
        (ParameterSlot(4), F32, F32),
        (ParameterSlot(0, ""), INT, "is a struct"),
    ],
)
def test_what_a_parameter_takes(slot, ty, outcome):
    if isinstance(outcome, str):
        with pytest.raises(tn.LaunchError, match=f"argument 0 of k .*{outcome}"):
            parameters.match_slots("k", [slot], [ty])
    else:
        assert parameters.match_slots("k", [slot], [ty]) == [outcome]


def test_a_cpp_kernel_takes_every_kind_of_array(gpu, module):
    saxpy, x = module.kernel("saxpy"), np.arange(1000, dtype="f")
    x.flags.writeable = False
    saxpy.over(1000)(1000, 2, x, y := np.ones(1000, "f"))
    assert (y == 2 * x + 1).all()
    x, y = tn.to_device(x), tn.zeros((10, 100), "f")
    for alpha in (1.0, 2.0, 3.0):  # all but the first take the fast path
        saxpy[4, 256](1000, alpha, x, y)
    assert (np.asarray(y).ravel() == 6 * np.arange(1000)).all()
    with pytest.raises(tn.LaunchError, match="does not fit i32"):
        saxpy[4, 256](2**31, 1.0, x, y)
    with pytest.raises(tn.LaunchError, match="must be contiguous"):
        saxpy[4, 256](500, 1.0, x[::2], y)
    assert saxpy[4, 256].resources(1000, 1.0, x, y).registers > 0


def test_a_cpp_kernel_takes_tensors(torch, module):
    x, y = torch.arange(9.0, device="cuda"), torch.zeros(9, device="cuda")
    for _ in range(3):
        module.kernel("saxpy")[1, 9](9, 1.0, x, y)
    assert torch.equal(y, 3 * x)


def test_numbers_of_every_size(gpu, module):
    out = tn.zeros(1, np.float64)
    for _ in range(2):
        module.kernel("mixed")[1, 1](True, -3, out, 0.5, 1, 2**40, np.uint64(0))
        assert out[0].item() == 2.5 - 2**40


def test_kernels_share_the_modules_variables(gpu, module):
    fill, out = module.kernel("ns::fill<int, 10>"), np.zeros(1, np.int32)
    module.kernel("misspelt")
    other = module.kernel("ns::fill<int, 30>")
    fill[1, 1](out)
    other[1, 1](out)
    assert out[0] == 31
    module.kernel("count")[1, 1](out)
    assert out[0] == 2
    with pytest.raises(tn.LaunchError, match="would not share the variables"):
        module.kernel("ns::fill<int, 20>")[1, 1](out)
    with pytest.raises(tn.CompileError, match='"misspelt" is undefined'):
        module.kernel("misspelt")[1, 1](out)


@pytest.mark.parametrize(
    ("declaration", "value", "uses"),
    [
        ("constexpr int v = 1;", 'v + printf("text") + sinf(*p)', False),
        ("__device__ int v;", "1", False),
        ("__device__ int v;", "v++", True),
        ("__managed__ int v = 3;", "v", True),
        ("namespace n { __constant__ int v[2] = {1, 2}; }", "n::v[*p]", True),
        ("__device__ int next() { static int n; return n++; }", "next()", True),
    ],
)
def test_whether_code_uses_variables(declaration, value, uses):
    source = f"{declaration}\n__global__ void f(int* p) {{ *p = {value}; }}"
    assert tn.CudaModule(source=source)._code.image("sm_80", ["f"]).uses_variables == uses


def test_templates_can_be_named_late(gpu):
    module = tn.CudaModule(source="template <int N> __global__ void put(long* p) { *p = N; }")
    for n in (1, 2):
        module.kernel(f"put<{n}>")[1, 1](out := np.zeros(1, np.int64))
        assert out[0] == n


@pytest.mark.parametrize("suffix", [".ptx", ".cubin"])
def test_ptx_and_cubins_launch(gpu, tmp_path, suffix):
    arch = tn.runtime.devices.current().arch
    file = tmp_path / f"k{suffix}"
    file.write_bytes(programs.assemble(PTX, arch).cubin if suffix == ".cubin" else PTX.encode())
    put, out = tn.CudaModule(file).kernel("put")[1, 1], tn.zeros(4, "f")
    put(out, *((2.5, 3) if suffix == ".ptx" else (np.float32(2.5), np.uint32(3))))
    with pytest.raises(tn.LaunchError, match="takes 3 arguments, but was given 2"):
        put(out, np.float32(1))
    del put
    gc.collect()
    assert np.asarray(out).tolist() == [0, 0, 0, 2.5]


def test_code_that_the_driver_refuses(gpu, tmp_path):
    (file := tmp_path / "old.cubin").write_bytes(programs.assemble(PTX, "sm_120").cubin)
    with pytest.raises(tn.DriverError, match=r"cannot load .*old\.cubin"):
        tn.CudaModule(file).kernel("put")[1, 1]()
    with pytest.raises(tn.DriverError, match=r"(?s)cannot load.*line 9"):
        tn.CudaModule(source=PTX.replace("st.f32", "sit.f32")).kernel("put")[1, 1]()


def test_a_kernel_pickles_and_needs_a_gpu(sim, module):
    kernel = pickle.loads(pickle.dumps(module.kernel("saxpy")))
    with pytest.raises(tn.LaunchError, match="saxpy is CUDA code, which needs a GPU"):
        kernel[1, 1]()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda folder: tn.CudaModule(), "a file's path, or source="),
        (lambda folder: tn.CudaModule(folder / "absent.cu"), "cannot read"),
        (lambda folder: tn.CudaModule("__global__ void f() {}"), "write source="),
        (lambda folder: tn.CudaModule(source="", options="-O3"), "a list of strings"),
        (lambda folder: tn.CudaModule(source=PTX, options=["-DA"]), "options are for C"),
        (lambda folder: tn.CudaModule(source=PTX).kernel("get"), "it has _Z3putPffj"),
        (lambda folder: tn.CudaModule(source="").kernel("f(); }"), "not a function's name"),
        (lambda folder: tn.CudaModule(folder / "cut.cubin"), "not a whole cubin"),
        (lambda folder: tn.compile(tn.CudaModule(source="").kernel("f")), "not a Python function"),
    ],
)
def test_bad_input(make, words, tmp_path):
    assemble(PTX, "sm_80", tmp_path)
    (tmp_path / "cut.cubin").write_bytes((tmp_path / "kernel.cubin").read_bytes()[:-40])
    with pytest.raises(tn.CompileError, match=words):
        make(tmp_path)


def test_a_cpp_error_shows_the_log(tmp_path):
    (file := tmp_path / "bad.cu").write_text("__global__ void f() {\n  nothing();\n}")
    with pytest.raises(tn.CompileError, match=r'bad\.cu\(2\): error: identifier "nothing"'):
        tn.CudaModule(file)._code.image("sm_80", ["f"])


def test_a_missing_library_is_named(module, monkeypatch):
    monkeypatch.setattr(libraries, "load", libraries.load.__wrapped__)
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", None)
    with pytest.raises(tn.DriverError, match=r"NVRTC was not found.*tenorite\[cpp\]"):
        module._code.image("sm_80", ["saxpy"])


@pytest.mark.parametrize("form", [["-I{}"], ["-I", "{}"], [" --include-path={} "]])
def test_the_cache_follows_headers_and_options(tmp_path, monkeypatch, form):
    compiles, real = [], nvrtc._compile
    monkeypatch.setattr(nvrtc, "_compile", lambda *args: compiles.append(1) or real(*args))
    (tmp_path / "far").mkdir()
    (tmp_path / "near.h").write_text("#include /* why */ \\\n <far.h>")
    file = tmp_path / "k.cu"
    file.write_text('#include "near.h"\n__global__ void f(int* p) { *p = A + B; }')

    def cubin(a, b):
        (tmp_path / "far/far.h").write_text(f"#define A {a}")
        options = [*(flag.format(tmp_path / "far") for flag in form), f"-DB={b}"]
        return tn.CudaModule(file, options=options)._code.image("sm_80", ["f"]).data

    cubins = [cubin(1, 10), cubin(2, 10), cubin(1, 20), cubin(1, 10)]
    assert (len(set(cubins)), len(compiles)) == (3, 3)


# Device functions

LIBRARY = tn.CudaModule(source=SOURCE)


def doubler(dtype):
    @LIBRARY.device_function("twice")
    def twice(x: dtype) -> dtype:
        return x + x

    return twice


@LIBRARY.device_function("is_odd")
def is_odd(x: tn.i8) -> bool:
    return x % 2 == 1


@LIBRARY.device_function("dot", const=["a", "b"])
def dot(a: tn.Array[tn.f64], b: tn.Array[tn.f64], n: tn.i32 = 3) -> tn.f64:
    return sum(a[i] * b[i] for i in range(n))


@LIBRARY.device_function("bump")
def bump(counter: tn.Array[tn.i64]) -> None:
    tn.atomic.add(counter, 0, 1)


@tn.kernel
def uses_all(a: tn.Array2[tn.f64], out: tn.Array[tn.f64], counts: tn.Array[tn.i64]):
    local, shared = tn.local(3, tn.f64), tn.shared(3, tn.f64)
    local[:], shared[:] = a[0], 2
    out[0], out[1] = dot(a[0], a[1]), dot(local, b=shared, n=2)
    bump(counts[1:] if is_odd(-3) else counts)


def test_calls_with_arrays_in_every_space(device):
    a, out, counts = np.arange(6.0).reshape(2, 3), np.zeros(2), np.zeros(2, np.int64)
    a.flags.writeable = False
    uses_all[1, 1](a, out, counts)
    assert (out.tolist(), counts.tolist()) == ([14, 2], [0, 1])
    assert uses_all[1, 1].resources(a, out, counts).blocks > 0
    with pytest.raises(ValueError, match=r"(?s)must be contiguous.*dot\(a\[0\]"):
        uses_all[1, 1](tn.zeros((3, 2), np.float64).T, out, counts)


@pytest.mark.usually(name=["i8", "f16"])
@pytest.mark.parametrize("name", ["i8", "u16", "i32", "u64", "f16", "bf16", "f32", "f64"])
def test_numbers_go_there_and_back(device, name):
    @tn.kernel
    def kernel(twice, a):
        a[tn.thread_idx.x] = twice(a[tn.thread_idx.x])

    a = np.array([1, 100, -3]).astype(getattr(tn, name))
    expected, twice = a + a, doubler(getattr(tn, name))
    assert tn.compile(kernel, (twice, a)).cubin.startswith(b"\x7fELF")
    kernel[1, 3](twice, a)
    assert a.tolist() == expected.tolist()


def test_a_function_in_ptx(device):
    @tn.CudaModule(source=PTX).device_function("halve")
    def halve(x: tn.f32) -> tn.f32:
        return x / 2

    @tn.kernel
    def kernel(a: tn.Array[tn.f32]):
        a[0] = halve(a[0])

    assert halve.symbol.encode() in tn.compile(kernel).cubin
    kernel[1, 1](a := np.float32([3]))
    assert a[0] == 1.5


def test_a_change_in_the_cpp_is_seen(gpu):
    for n in (1, 2):

        @tn.CudaModule(source=f"__device__ int get() {{ return {n}; }}").device_function("get")
        def get() -> tn.i32: ...

        @tn.kernel
        def kernel(a):
            a[0] = get()

        kernel[1, 1](a := np.zeros(1))
        assert a[0] == n


def test_the_cub_example(device, capsys):
    scope = runpy.run_path(str(ROOT / "examples/cuda/row_medians.py"), run_name="__main__")
    assert "match NumPy" in capsys.readouterr().out
    compiled = tn.compile(scope["row_medians"])
    assert b"block_sort" in compiled.cubin and "linked in" in compiled.html


def test_modules_keep_their_own_symbols(device):
    cpp = """__device__ int table[1] = {N};
    template <class T> __device__ __noinline__ T helper(T x) { return x + N; }
    __device__ float halve(float x) { return helper(x) + table[0]; }"""

    def declared(module, result):
        @module.device_function("halve")
        def function(x: tn.f32) -> tn.f32:
            return result

        return function

    functions = (
        *(declared(tn.CudaModule(source=cpp, options=[f"-DN={n}"]), 8 + 2 * n) for n in (111, 222)),
        *(declared(tn.CudaModule(source=PTX.replace("0.5", f"{n}")), 8 * n) for n in (3.5, 4.5)),
    )

    @tn.kernel
    def halve(a: tn.Array[tn.f32]):
        a[:] = [function(8) for function in functions]

    listing = programs.disassemble(tn.compile(halve).cubin)
    assert all(text in listing for text in ("111", "222", "3.5", "4.5"))
    halve[1, 1](a := np.zeros(4, "f"))
    assert a.tolist() == [230, 452, 28, 36]


def test_a_wrong_declaration_is_an_error(sim):
    @LIBRARY.device_function("dot")
    def wrong(a: tn.Array[tn.f32]) -> tn.f32:
        """It has only this."""

    kernel = tn.kernel(lambda f, a: (f(a), None)[1])
    with pytest.raises(tn.CompileError, match="NVRTC cannot compile"):
        assert tn.compile(kernel, (wrong, np.zeros(1, "f"))).cubin
    with pytest.raises(tn.CompileError, match="has no Python body"):
        kernel[1, 1](wrong, np.zeros(1, "f"))
    with pytest.raises(tn.CompileError, match="parameter 'a' "):
        tn.compile(kernel, (wrong, np.zeros(1)))
    for name, words in ("halve", "takes a 4-byte value, and gives"), ("absent", "no visible"):
        with pytest.raises(tn.CompileError, match=words):
            tn.CudaModule(source=PTX).device_function(name)(wrong.body)


def test_a_function_that_is_only_declared():
    @tn.CudaModule(source="extern __device__ int absent();").device_function("absent")
    def absent() -> tn.i32: ...

    def kernel(a: tn.Array[tn.i32]):
        a[0] = absent()

    with pytest.raises(tn.CompileError, match=r"(?s)nvJitLink failed.*absent"):
        assert tn.compile(kernel).cubin


def test_what_cannot_be_declared():
    def bare(x) -> None: ...
    def pair(x: int) -> tuple[int, int]: ...

    for body, const, words in [
        (bare, (), "cannot be given the parameter 'x'"),
        (pair, (), "one real number"),
        (pair, ["x"], "no array parameter"),
    ]:
        with pytest.raises(tn.CompileError, match=words):
            LIBRARY.device_function("f", const=const)(body)
    with pytest.raises(tn.TenoriteError, match="only inside a kernel"):
        is_odd(1)
