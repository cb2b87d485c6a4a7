"""Pairs each kernel with its backward pass, for torch's autograd.

Autograd would launch torch's own kernels to add the gradients of a tensor that is used twice, and
to join those of a tensor's slices. These functions do both themselves.
"""

import operator

import torch

import tenorite as tn

from . import kernels


class Embed(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx, table, tokens):
        out = table.new_empty(len(tokens), table.shape[1])
        kernels.embed.over(len(tokens))(table, tokens, out)
        ctx.save_for_backward(table, tokens)
        return out

    @staticmethod
    def backward(ctx, d_out):
        table, tokens = ctx.saved_tensors
        d_table = tn.ops.map(lambda _: tn.f32(0), table)
        kernels.embed_backward.over(len(tokens))(d_out, tokens, d_table)
        return tn.ops.map(tn.bf16, d_table), None


class AddAndFork(torch.autograd.Function):  # type: ignore[misc]
    """Adds to the residual stream, and returns the sum twice: to go on, and for the next branch."""

    @staticmethod
    def forward(ctx, stream, change):
        total = stream if change is None else tn.ops.map(operator.add, stream, change)
        ctx.set_materialize_grads(False)
        return total.view_as(total), total.view_as(total)

    @staticmethod
    def backward(ctx, d_stream, d_branch):
        total = d_branch if d_stream is None else tn.ops.map(operator.add, d_stream, d_branch)
        return total, total if ctx.needs_input_grad[1] else None


def split_heads(qkv, config):
    """View a projection of shape (batch, length, outputs) as the heads of q, k and v."""
    heads = qkv.unflatten(2, (-1, config.head_size)).transpose(1, 2)
    return heads.split([config.heads, config.key_heads, config.key_heads], 1)


def rotate_and_store(new, angles, lengths, q, k, v):
    batch, _, length, _ = q.shape
    kernels.rotate_and_store.over(length, batch)(new, angles, lengths, q, k, v)


class Rotary(torch.autograd.Function):  # type: ignore[misc]
    """Splits a projection into q, k and v, and rotates the first two."""

    @staticmethod
    def forward(ctx, qkv, config, angles, inverse_angles):
        ctx.config, ctx.inverse_angles, ctx.shape = config, inverse_angles, qkv.shape
        rotated = tuple(map(torch.empty_like, new := split_heads(qkv, config)))
        rotate_and_store(new, angles, None, *rotated)
        return rotated

    @staticmethod
    def backward(ctx, *gradients):
        d_qkv = gradients[0].new_empty(ctx.shape)
        rotate_and_store(gradients, ctx.inverse_angles, None, *split_heads(d_qkv, ctx.config))
        return d_qkv, None, None, None


class SwiGlu(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx, gate_up):
        gate, up = gate_up.chunk(2, 1)
        kernels.over_tiles(kernels.swiglu, *up.shape)(gate, up, out := up.new_empty(up.shape))
        ctx.save_for_backward(gate_up)
        return out

    @staticmethod
    def backward(ctx, d_out):
        (gate_up,) = ctx.saved_tensors
        d_gate_up = torch.empty_like(gate_up)
        launch = kernels.over_tiles(kernels.swiglu_backward, *d_out.shape)
        launch(*gate_up.chunk(2, 1), d_out, *d_gate_up.chunk(2, 1))
        return d_gate_up
