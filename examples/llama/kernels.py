"""The tile kernels that the model needs besides `tn.ops`."""

import numpy as np

import tenorite as tn

ROWS, COLUMNS = 2, 1024
"""The tile of the elementwise kernels."""
Matrix = tn.Array2[tn.bf16]
Sequences = tn.Array4[tn.bf16]
"""Its shape is (batch, heads, length, head size)."""


def over_tiles(kernel, rows, columns):
    return kernel.over(tn.cdiv(rows, ROWS), tn.cdiv(columns, COLUMNS))


def this_tile():
    return tn.span(tn.block_idx.x, ROWS), tn.span(tn.block_idx.y, COLUMNS)


@tn.tile_kernel(early_launch=True)
def embed(table: Matrix, tokens: tn.Array[tn.i64], out: Matrix):
    out[tn.block_idx.x] = table[tokens[tn.block_idx.x]]


@tn.tile_kernel(early_launch=True)
def embed_backward(d_out: Matrix, tokens: tn.Array[tn.i64], d_table: tn.Array2[tn.f32]):
    token = tn.block_idx.x
    tn.atomic.add(d_table, (tokens[token], slice(None)), d_out[token].astype(np.float32))


def rotate(heads, cos, sin, out):
    """Turn element `i` of the two halves of each head through angle `i`."""
    half = heads.shape[1] // 2
    first, second = slice(0, half), slice(half, 2 * half)
    real, imag = heads[:, first].astype(np.float32), heads[:, second].astype(np.float32)
    out[:, first], out[:, second] = real * cos - imag * sin, real * sin + imag * cos


@tn.tile_kernel(early_launch=True)
def rotate_and_store(
    new: tuple[Sequences, Sequences, Sequences],
    angles: tn.Array3[tn.f32],
    lengths: tn.Array[tn.i32] | None,
    q: Sequences,
    k: Sequences,
    v: Sequences,
):
    """Store each sequence's new keys and values, which end at its length, or else start at 0."""
    token, batch = tn.block_idx.x, tn.block_idx.y
    position = token if lengths is None else lengths[batch] - tn.grid_dim.x + token
    assert position >= 0, "a length must count the new tokens"
    cos, sin = angles[position, 0], angles[position, 1]
    rotate(new[0][batch, :, token], cos, sin, q[batch, :, token])
    rotate(new[1][batch, :, token], cos, sin, k[batch, :, position])
    v[batch, :, position] = new[2][batch, :, token]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@tn.tile_kernel(early_launch=True, fastmath=True)
def swiglu(gate: Matrix, up: Matrix, out: Matrix):
    tile = this_tile()
    x = gate[tile].astype(np.float32)
    out[tile] = x * sigmoid(x) * up[tile]


@tn.tile_kernel(early_launch=True, fastmath=True)
def swiglu_backward(gate: Matrix, up: Matrix, d_out: Matrix, d_gate: Matrix, d_up: Matrix):
    tile = this_tile()
    x, y = gate[tile].astype(np.float32), up[tile].astype(np.float32)
    opening = sigmoid(x)
    scaled = d_out[tile] * opening
    d_gate[tile], d_up[tile] = scaled * y * (1 + x * (1 - opening)), scaled * x


BETA1, BETA2, EPSILON, DECAY = 0.9, 0.999, 1e-8, 0.01
PART = 2048


@tn.tile_kernel(early_launch=True, fastmath=True)
def adamw(
    weight: tn.Array[tn.bf16],
    gradient: tn.Array[tn.bf16],
    mean: tn.Array[tn.bf16],
    square: tn.Array[tn.bf16],
    rate: tn.f32,
    unbias: tuple[tn.f32, tn.f32],
):
    """Take a step of AdamW. Its moments have the weight's dtype, as torch's do."""
    part = tn.span(tn.block_idx.x, PART)
    w, g, m, s = (x[part].astype(np.float32) for x in (weight, gradient, mean, square))
    m, s = BETA1 * m + (1 - BETA1) * g, BETA2 * s + (1 - BETA2) * g * g
    step = m * unbias[0] / (np.sqrt(s * unbias[1]) + EPSILON)
    weight[part], mean[part], square[part] = w - rate * (step + DECAY * w), m, s
