"""The same model in eager torch, with its fused operators."""

import torch
from torch.nn import functional

from .config import rotary_table


def _norm(x, weight):
    return functional.rms_norm(x, weight.shape, weight, 1e-5)


class TorchLlama:
    def __init__(self, config, weights):
        self.config, self.weights = config, weights
        cos, sin = rotary_table(config, weights.head.device).to(weights.head.dtype).unbind(1)
        self.cos, self.sin = torch.cat([cos, cos], 1), torch.cat([-sin, sin], 1)

    def _hidden_states(self, tokens, cache, start):
        config, places = self.config, slice(start, start + tokens.shape[1])
        counts, cos, sin = [config.heads, config.key_heads], self.cos[places], self.sin[places]
        x = functional.embedding(tokens, self.weights.embedding)
        for index, layer in enumerate(self.weights.layers):
            qkv = _norm(x, layer.attention_norm) @ layer.qkv
            heads = qkv.unflatten(2, (-1, config.head_size)).transpose(1, 2)
            qk, v = heads.split([sum(counts), config.key_heads], 1)
            q, k = torch.addcmul(qk * cos, qk.roll(config.head_size // 2, 3), sin).split(counts, 1)
            if cache:
                keys, values = cache[index]
                keys[:, :, places], values[:, :, places] = k, v
                k, v = keys[:, :, : places.stop], values[:, :, : places.stop]
            seen = functional.scaled_dot_product_attention(
                q, k, v, is_causal=start == 0, enable_gqa=True
            )
            x = x + seen.transpose(1, 2).flatten(2) @ layer.out
            gate, up = (_norm(x, layer.mlp_norm) @ layer.gate_up).chunk(2, 2)
            x = x + (functional.silu(gate) * up) @ layer.down
        return x

    def _logits(self, x):
        return _norm(x, self.weights.norm) @ self.weights.head

    @torch.no_grad()
    def prefill(self, tokens, cache):
        return self._logits(self._hidden_states(tokens, cache, 0)[:, -1])

    @torch.no_grad()
    def decode(self, tokens, cache, length):
        """All sequences have one length, so attention takes a slice and needs no mask."""
        return self._logits(self._hidden_states(tokens[:, None], cache, length - 1)[:, 0])

    def loss(self, tokens, targets):
        logits = self._logits(self._hidden_states(tokens, None, 0))
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


class TorchTrainer:
    def __init__(self, model, rate):
        self.model = model
        self.optimiser = torch.optim.AdamW(model.weights.tensors(), rate, fused=True)

    def step(self, tokens, targets):
        self.optimiser.zero_grad()
        (loss := self.model.loss(tokens, targets)).backward()
        self.optimiser.step()
        return loss.detach()
