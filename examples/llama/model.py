"""The model. torch holds the tensors and records the graph, but launches no kernel."""

import torch

import tenorite as tn
from tenorite.ops import attention, cross_entropy, matmul, rms_norm

from . import kernels, layers
from .config import rotary_table


def add_product(stream, x, weight):
    """Return `stream + x @ weight`, from one kernel."""
    return matmul(x, weight, epilogue=lambda value, row, column: value + stream[row, column])


def join_heads(x):
    """View attention's result, whose axes lie in memory as q's do, with a row for each token."""
    return x.transpose(1, 2).view(-1, x.shape[1] * x.shape[3])


class Llama:
    def __init__(self, config, weights):
        self.config, self.weights, device = config, weights, weights.head.device
        self.angles = rotary_table(config, device)
        self.inverse_angles = self.angles * torch.tensor([[1], [-1]], device=device)

    def prefill(self, tokens, cache):
        """Fill the cache from a batch of prompts, and return the logits of their next tokens."""
        length = tokens.shape[1]
        return self._infer(tokens, [(k[:, :, :length], v[:, :, :length]) for k, v in cache], None)

    def decode(self, tokens, cache, lengths):
        """Add a token to each sequence, whose length counts it, and return the next logits.

        The lengths stay on the device, so one CUDA graph serves every step.
        """
        return self._infer(tokens[:, None], cache, lengths)

    @torch.no_grad()
    def _infer(self, tokens, cache, lengths):
        weights, (batch, length) = self.weights, tokens.shape
        x = layers.Embed.apply(weights.embedding, tokens.view(-1))
        for layer, (k, v) in zip(weights.layers, cache, strict=True):
            qkv = matmul(rms_norm(x, layer.attention_norm), layer.qkv)
            new = layers.split_heads(qkv.view(batch, length, -1), self.config)
            layers.rotate_and_store(new, self.angles, lengths, q := torch.empty_like(new[0]), k, v)
            seen = attention(q, k, v, causal=lengths is None, lengths=lengths)
            x = add_product(x, join_heads(seen), layer.out)
            hidden = layers.SwiGlu.apply(matmul(rms_norm(x, layer.mlp_norm), layer.gate_up))
            x = add_product(x, hidden, layer.down)
        return matmul(rms_norm(x.view(batch, length, -1)[:, -1], weights.norm), weights.head)

    def loss(self, tokens, targets):
        weights, tables = self.weights, (self.angles, self.inverse_angles)
        stream, change = layers.Embed.apply(weights.embedding, tokens.view(-1)), None
        for layer in weights.layers:
            stream, x = layers.AddAndFork.apply(stream, change)
            qkv = matmul(rms_norm(x, layer.attention_norm), layer.qkv)
            q, k, v = layers.Rotary.apply(qkv.view(*tokens.shape, -1), self.config, *tables)
            change = matmul(join_heads(attention(q, k, v, causal=True)), layer.out)
            stream, x = layers.AddAndFork.apply(stream, change)
            hidden = layers.SwiGlu.apply(matmul(rms_norm(x, layer.mlp_norm), layer.gate_up))
            change = matmul(hidden, layer.down)
        _, x = layers.AddAndFork.apply(stream, change)
        return cross_entropy(matmul(rms_norm(x, weights.norm), weights.head), targets.view(-1))


class Trainer:
    def __init__(self, model, rate):
        self.model, self.rate, self.steps = model, rate, 0
        self.weights = model.weights.tensors()
        self.moments = [w.new_zeros(2, w.numel()).unbind() for w in self.weights]
        self.one = self.weights[0].new_ones(())

    def gradients(self, tokens, targets):
        loss = self.model.loss(tokens, targets)
        return loss.detach(), torch.autograd.grad(loss, self.weights, self.one)

    def step(self, tokens, targets):
        """Update the weights by AdamW, and return the loss from before."""
        loss, gradients = self.gradients(tokens, targets)
        self.steps += 1
        unbias = tuple(1 / (1 - beta**self.steps) for beta in (kernels.BETA1, kernels.BETA2))
        with torch.no_grad():
            for w, gradient, moments in zip(self.weights, gradients, self.moments, strict=True):
                launch = kernels.adamw.over(tn.cdiv(w.numel(), kernels.PART))
                launch(w.view(-1), gradient.view(-1), *moments, self.rate, unbias)
        return loss
