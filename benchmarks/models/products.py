"""The cases of `matmul`, `grouped_matmul` and `conv2d`."""

import math
from functools import partial

import torch
from torch.nn import functional

import tenorite as tn
from benchmarks.models import shapes
from benchmarks.models.measure import OURS, Case

FP8 = torch.float8_e4m3fn


def _with_blas(library, function):
    def call(*inputs):
        torch.backends.cuda.preferred_blas_library(library)
        return function(*inputs)

    return call


def blas_baselines(function):
    names = {"cuBLAS": "cublas", "cuBLASLt": "cublaslt"}
    return {name: _with_blas(library, function) for name, library in names.items()}


def matmul_case(name, shape, dtype=torch.bfloat16, family="matmul"):
    batch, m, n, k, form = shape

    def operand(rows, columns, letter):
        sizes = (columns, rows) if letter == "t" else (rows, columns)
        matrices = torch.randn(*[batch] * (batch > 1), *sizes, dtype=dtype)
        return matrices.mT if letter == "t" else matrices

    return Case(
        family,
        name,
        lambda: (operand(m, k, form[0]), operand(k, n, form[1])),
        {OURS: lambda a, b: tn.ops.matmul(a, b)},
        blas_baselines(torch.matmul),
        lambda a, b: a.double() @ b.double(),
        2 * batch * m * n * k,
    )


def fp8_case(name, shape, by_rows):
    m, n, k = shape

    def make():
        a, b = (torch.randn(rows, k, dtype=torch.bfloat16).to(FP8) for rows in (m, n))
        sizes = ((m, 1), (1, n)) if by_rows else ((), ())
        return a, b.T, *(torch.rand(size) + 0.5 for size in sizes)

    scaled = partial(torch._scaled_mm, out_dtype=torch.bfloat16)
    return Case(
        "8 bits",
        f"{name}, f8 scaled by {'rows' if by_rows else 'tensors'}",
        make,
        {OURS: lambda a, b, x, y: tn.ops.matmul(a, b, a_scale=x, b_scale=y)},
        {"_scaled_mm": scaled},
        lambda a, b, x, y: (a.double() * x) @ (b.double() * y),
        2 * m * n * k,
    )


def int8_case(name, shape):
    m, n, k = shape

    def make():
        a, b = (torch.randint(-128, 128, (rows, k), dtype=torch.int8) for rows in (m, n))
        return a, b.T

    ours = {OURS: lambda a, b: tn.ops.matmul(a, b)}
    reference = lambda a, b: a.double() @ b.double()  # noqa: E731
    baselines = {"_int_mm": torch._int_mm}
    return Case("8 bits", f"{name}, i8", make, ours, baselines, reference, 2 * m * n * k)


def grouped_case(name, shape):
    groups, rows, n, k = shape

    def make():
        weights = (
            torch.rand(groups, generator=torch.Generator().manual_seed(0), device="cpu") + 0.25
        )
        ends = (weights.cumsum(0) / weights.sum() * rows).round().int()
        a, b = (torch.randn(size, dtype=torch.bfloat16) for size in ((rows, k), (groups, n, k)))
        return a, b.mT, ends.to(a.device)

    def reference(a, b, ends):
        parts = a.tensor_split(ends[:-1].tolist())
        return torch.cat(
            [part.double() @ matrix.double() for part, matrix in zip(parts, b, strict=True)]
        )

    ours = {OURS: lambda a, b, ends: tn.ops.grouped_matmul(a, b, ends)}
    baselines = {"_grouped_mm": torch._grouped_mm}
    return Case("grouped", name, make, ours, baselines, reference, 2 * rows * n * k)


def convolution_case(name, shape, memory_format, dtype_name, has_epilogue=False):
    images, channels, side, filters, window, stride, padding, dilation, groups = shape
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    dtype, depth = getattr(torch, dtype_name), channels // groups
    order = torch.channels_last if memory_format == "nhwc" else torch.contiguous_format

    def make():
        x = torch.randn(images, channels, side, side, dtype=dtype)
        w = torch.randn(filters, depth, window, window, dtype=dtype) / math.sqrt(depth) / window
        arrays = (array.contiguous(memory_format=order) for array in (x, w))
        return *arrays, torch.randn(filters, dtype=dtype)

    def ours(x, w, bias):
        if not has_epilogue:
            return tn.ops.conv2d(x, w, **options)
        return tn.ops.conv2d(
            x, w, **options, epilogue=lambda value, n, c, i, j: max(value + bias[c], 0)
        )

    def eager(x, w, bias):
        torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
        if not has_epilogue:
            return functional.conv2d(x, w, **options)
        return functional.conv2d(x, w, bias, **options).relu_()

    def reference(x, w, bias):
        planes = x.double().reshape(1, -1, side, side)  # so that one kernel unfolds them all
        patches = functional.unfold(planes, window, dilation, padding, stride)
        matrices = w.double().reshape(groups, filters // groups, -1)
        y = matrices @ patches.view(images, groups, -1, out_side**2)
        y = y.view(images, filters, out_side, out_side)
        return (y + bias[:, None, None]).relu() if has_epilogue else y

    out_side = (side + 2 * padding - dilation * (window - 1) - 1) // stride + 1
    flops = 2 * images * out_side**2 * filters * depth * window**2
    family = "bias and ReLU" if has_epilogue else "convolution"
    baselines = {"cuDNN": eager}
    return Case(family, name, make, {OURS: ours}, baselines, reference, flops, tunes=True)


def cases():
    yield from (matmul_case(*item) for item in shapes.MATMUL.items())
    for dtype in torch.float32, torch.float64:
        for name in "Llama 3 8B qkv, 1 token", "BERT large out, 1,024 tokens", "Whisper large up":
            label = f"{name}, f{8 * dtype.itemsize}"
            yield matmul_case(label, shapes.MATMUL[name], dtype, "wide floats")
    for name, shape in shapes.EIGHT_BIT.items():
        yield from (fp8_case(name, shape, by_rows) for by_rows in (False, True))
        yield int8_case(name, shape)
    yield from (grouped_case(*item) for item in shapes.GROUPED.items())
    for name, settings in shapes.CONVOLUTION.items():
        yield from (convolution_case(name, *settings, fused) for fused in (False, True))
