"""Times the model of examples/llama beside eager torch: `python -m benchmarks.llama`.

It needs a GPU and torch. It first checks the results, and that torch launches no kernel of its own.
"""

import statistics
import time
from collections import Counter
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import tenorite as tn
from benchmarks import workers
from examples.llama import __main__ as checks
from examples.llama.config import Config, empty_cache, random_weights
from examples.llama.model import Llama, Trainer
from examples.llama.reference import TorchLlama, TorchTrainer

CONFIG, CONTEXT, TRAINING_BATCH = Config(), 1024, 4
DECODING_BAR, TRAINING_BAR = 1.2, 1
BACK_ENDS = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION


def kernel_times(run):
    """Return the microseconds of each kernel that a function launches, by its name."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
        torch.cuda.synchronize()
    times = Counter()
    for event in profile.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            times[event.name] += event.device_time
    return times


def report(name, run, ours, peers, bar):
    ratio, times = min(peers) / ours, kernel_times(run)
    verdict = f" (bar {bar}{', MISSED' * (ratio < bar)})" if bar else ""
    print(f"{name}: {1e3 * ours:.3f} ms; torch {1e3 * min(peers):.3f}; {ratio:.2f}{verdict}")
    print("    in µs:", ", ".join(f"{kernel[:40]} {t:.0f}" for kernel, t in times.most_common()))
    # Our kernels are named after Python functions; those of torch and NVIDIA are C++ or copies.
    foreign = [kernel for kernel in times if not kernel.isidentifier() or "nvjet" in kernel]
    assert not foreign, foreign


def with_back_end(back_end, function, *args):
    with sdpa_kernel(back_end):
        return function(*args)


def captured(run):
    run()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        run()
    return graph.replay


def wall_seconds(runs, calls=4, rounds=3):
    """Return the median time of a call, with the host's share. The functions take turns."""
    times = [[] for _ in runs]
    for _ in range(rounds + 1):
        for run, samples in zip(runs, times, strict=True):
            start = time.perf_counter()
            for _ in range(calls):
                run()
            torch.cuda.synchronize()
            samples.append((time.perf_counter() - start) / calls)
    return [statistics.median(samples[1:]) for samples in times]


def time_inference(ours, peers, batch):
    prompts = torch.randint(CONFIG.vocabulary, (batch, CONTEXT), device="cuda")
    cache = empty_cache(CONFIG, batch, ours.weights.head)
    tokens, lengths = prompts[:, 0].clone(), prompts.new_full((batch,), CONTEXT + 1).int()
    prefills = [partial(ours.prefill, prompts, cache)]
    steps = [lambda: tn.ops.argmax(ours.decode(tokens, cache, lengths), axis=1)]
    for peer in peers:
        for back_end in BACK_ENDS:
            prefills.append(partial(with_back_end, back_end, peer.prefill, prompts, cache))
            decode = partial(with_back_end, back_end, peer.decode, tokens, cache, CONTEXT + 1)
            steps.append(lambda decode=decode: decode().argmax(1))
    first, *others = wall_seconds(prefills, calls=2)
    report(f"prefill, {batch} x {CONTEXT}", prefills[0], first, others, 0)
    first, *others = workers.median_seconds([*map(captured, steps)], 30)
    report(f"decoding, batch {batch}", steps[0], first, others, DECODING_BAR)


def time_training(ours, peers):
    shape = 2, TRAINING_BATCH, CONFIG.max_length
    tokens, targets = torch.randint(CONFIG.vocabulary, shape, device="cuda")
    steps = [partial(Trainer(ours, 1e-5).step, tokens, targets)]
    for peer in peers:
        step = TorchTrainer(peer, 1e-5).step
        steps.append(partial(with_back_end, BACK_ENDS[0], step, tokens, targets))
    first, *others = wall_seconds(steps, calls=3)
    report(f"training, {shape[1]} x {shape[2]}", steps[0], first, others, TRAINING_BAR)


def main():
    print(torch.cuda.get_device_name())
    checks.main()
    weights = random_weights(CONFIG, "cuda")
    # torch has the matrices both ways: as we do, and transposed, as `nn.Linear` stores them.
    as_ours = weights.map(lambda w: w.detach().clone().requires_grad_())
    transposed = weights.map(lambda w: w.detach().t().contiguous().t().requires_grad_())
    layouts = as_ours, transposed._replace(embedding=as_ours.embedding)
    ours, peers = Llama(CONFIG, weights), [TorchLlama(CONFIG, layout) for layout in layouts]
    for batch in 1, 16:
        time_inference(ours, peers, batch)
    time_training(ours, peers)


if __name__ == "__main__":
    main()
