"""The model's sizes, its random weights, and its table of rotary angles."""

from dataclasses import dataclass
from typing import NamedTuple

import torch


@dataclass(frozen=True)
class Config:
    vocabulary: int = 32_000
    width: int = 2048
    hidden: int = 5632
    layers: int = 8
    heads: int = 16
    key_heads: int = 4
    max_length: int = 2048

    @property
    def head_size(self):
        return self.width // self.heads


TINY = Config(vocabulary=96, width=64, hidden=96, layers=1, heads=2, key_heads=1, max_length=32)
"""A model that the simulator can run in seconds."""


class Layer(NamedTuple):
    """The weights of one layer. Each matrix has the shape (inputs, outputs)."""

    attention_norm: torch.Tensor
    qkv: torch.Tensor
    out: torch.Tensor
    mlp_norm: torch.Tensor
    gate_up: torch.Tensor
    down: torch.Tensor


class Weights(NamedTuple):
    embedding: torch.Tensor
    layers: list[Layer]
    norm: torch.Tensor
    head: torch.Tensor

    def tensors(self):
        return [self.embedding, *(w for layer in self.layers for w in layer), self.norm, self.head]

    def map(self, function):
        layers = [Layer(*map(function, layer)) for layer in self.layers]
        return Weights(function(self.embedding), layers, function(self.norm), function(self.head))


def random_weights(config, device):
    width, hidden = config.width, config.hidden

    def matrix(inputs, outputs):
        return torch.randn(inputs, outputs, device=device) * inputs**-0.5

    def gain():
        return 1 + 0.1 * torch.randn(width, device=device)

    def layer():
        qkv = matrix(width, (config.heads + 2 * config.key_heads) * config.head_size)
        mlp = matrix(width, 2 * hidden), matrix(hidden, width)
        return Layer(gain(), qkv, matrix(width, width), gain(), *mlp)

    embedding = torch.randn(config.vocabulary, width, device=device)
    layers = [layer() for _ in range(config.layers)]
    weights = Weights(embedding, layers, gain(), matrix(width, config.vocabulary))
    return weights.map(lambda w: w.bfloat16().requires_grad_())


def rotary_table(config, device):
    """Return the cosines and sines, of shape (positions, 2, head size / 2)."""
    half = config.head_size // 2
    frequencies = 10_000 ** -(torch.arange(half, device=device) / half)
    angles = torch.outer(torch.arange(config.max_length, device=device), frequencies)
    return torch.stack([angles.cos(), angles.sin()], 1)


def empty_cache(config, batch, like):
    """Return room for the keys and the values of each layer."""
    shape = batch, config.key_heads, config.max_length, config.head_size
    return [(like.new_empty(shape), like.new_empty(shape)) for _ in range(config.layers)]
