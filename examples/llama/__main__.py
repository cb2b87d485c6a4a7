"""Checks the model against torch in f32: `python -m examples.llama`.

Without a GPU, a tiny model runs on the simulator.
"""

import torch

import tenorite as tn

from .config import TINY, Config, empty_cache, random_weights
from .model import Llama, Trainer
from .reference import TorchLlama, TorchTrainer

TOLERANCE, RATE = 0.05, 1e-3


def assert_close(what, actual, expected):
    error = float((actual - expected).norm() / expected.norm())
    assert error < TOLERANCE, f"{what} is off by {error:.2g}"
    return error


def make_models(config, device):
    torch.manual_seed(0)
    weights = random_weights(config, device)
    exact = weights.map(lambda w: w.detach().float().requires_grad_())
    return Llama(config, weights), TorchLlama(config, exact)


def check_generation(ours, exact, prompts, steps):
    """Generate greedily, and give torch the same tokens."""
    batch, length = prompts.shape
    cache, exact_cache = (empty_cache(m.config, batch, m.weights.head) for m in (ours, exact))
    logits = ours.prefill(prompts, cache)
    errors = [assert_close("prefill", logits, exact.prefill(prompts, exact_cache))]
    lengths = torch.full((batch,), length, dtype=torch.int32, device=prompts.device)
    for step in range(1, steps + 1):
        tokens = tn.ops.argmax(logits, axis=1)
        logits = ours.decode(tokens, cache, tn.ops.map(lambda n: n + 1, lengths, out=lengths))
        expected = exact.decode(tokens, exact_cache, length + step)
        errors.append(assert_close(f"step {step} of decoding", logits, expected))
    print(f"prefill and {steps} steps of decoding match torch, to {max(errors):.2g}")


def check_training(ours, exact, tokens, targets):
    trainer, exact_trainer = Trainer(ours, RATE), TorchTrainer(exact, RATE)
    _, gradients = trainer.gradients(tokens, targets)
    expected = torch.autograd.grad(exact.loss(tokens, targets), exact.weights.tensors())
    error = max(assert_close("a gradient", *pair) for pair in zip(gradients, expected, strict=True))
    losses = []
    for _ in range(2):
        losses.append(loss := trainer.step(tokens, targets))
        assert_close("the loss", loss, exact_trainer.step(tokens, targets))
    assert losses[1] < losses[0]
    print(f"the gradients match torch, to {error:.2g}; the loss falls from", end=" ")
    print(f"{losses[0]:.2f} to {losses[1]:.2f}")


def main():
    has_gpu = torch.cuda.is_available()
    config, device, length = (Config(), "cuda", 300) if has_gpu else (TINY, "cpu", 20)
    with tn.use_device("gpu" if has_gpu else "sim"):
        ours, exact = make_models(config, device)
        tokens, targets = torch.randint(config.vocabulary, (2, 2, length), device=device)
        check_generation(ours, exact, tokens, steps=3)
        check_training(ours, exact, tokens, targets)


if __name__ == "__main__":
    main()
