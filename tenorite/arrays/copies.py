"""Copies between arrays of any strides, on the host or on any device."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from tenorite.abi.strides import StridedLayout, dense
from tenorite.errors import LaunchError
from tenorite.jit import dispatch
from tenorite.jit.kernel import Kernel, kernel
from tenorite.lang import threads
from tenorite.runtime import streams
from tenorite.runtime.interface import ArrayArg, Queue, Work
from tenorite.runtime.interop import host_arrays
from tenorite.runtime.interop.operands import overlapping
from tenorite.types.core import SCALARS


def allocate(name: str, layout: StridedLayout, queue: Queue, blank: bool = False) -> ArrayArg:
    memory = queue.device.allocate(layout.nbytes, queue, blank)
    return ArrayArg(name, layout, memory.pointer, queue.device, memory=memory)


def copy(target: ArrayArg, source: ArrayArg, stream: streams.StreamArg, wait: bool = False) -> None:
    """The two have one shape and dtype. Only a copy with pinned memory leaves the host waiting."""
    if why := target.why_unwritable:
        raise LaunchError(f"the target of the copy is {why}")
    if not target.layout.size:
        return
    if target.tensor is not None:
        streams.declare_tensors("a copy from a device array", [(target, True)])
    if target.device and source.device and target.device is not source.device:
        between = np.empty(source.layout.shape, source.layout.element.dtype)
        copy(host_arrays.operand("target", between), source, None, wait=True)
        source = host_arrays.operand("source", between)
    device = streams.device_of((target, source), stream)
    queue = streams.queue_for(device, stream, (target.stream, source.stream))
    if source.host is not None:
        _upload(target, source.host, queue, wait)
    elif target.host is not None:
        _download(target.host, source, queue, wait)
    elif overlapping(target.extent(), source.extent()):
        move(target, packed(source, queue), queue)
    else:
        move(target, source, queue)


def packed(source: ArrayArg, queue: Queue) -> ArrayArg:
    copied = allocate("copy", dense(source.layout.element, source.layout.shape), queue, True)
    move(copied, source, queue)
    return copied


def _on_host(array: Any, like: ArrayArg, queue: Queue, wait: bool) -> ArrayArg:
    """`held` says that the copy need not be waited for."""
    laid = dense(like.layout.element, like.layout.shape)
    held = not wait and host_arrays.is_pinned(array)
    if not held:
        remedy = "use copy_from or copy_to, with a contiguous tn.pinned array"
        streams.refuse_in_graph(queue.device, "a copy that waits for the host", remedy)
    return ArrayArg("host", laid, array.ctypes.data, owner=array, held=held)


def _upload(target: ArrayArg, array: Any, queue: Queue, wait: bool) -> None:
    source = _on_host(np.asarray(array, order="C"), target, queue, wait)
    move(target, source if target.layout.is_dense else packed(source, queue), queue)
    if not source.held:
        queue.device.finish(queue)


def _download(array: Any, source: ArrayArg, queue: Queue, wait: bool) -> None:
    whole = array if array.flags.c_contiguous else np.empty(array.shape, array.dtype)
    target = _on_host(whole, source, queue, wait)
    move(target, source if source.layout.is_dense else packed(source, queue), queue)
    if not target.held:
        queue.device.finish(queue)
    if whole is not array:
        array[...] = whole


def move(target: ArrayArg, source: ArrayArg, queue: Queue) -> None:
    run = queue.device.copy_op(target, source)
    work = Work(run, [(target, True), (source, False)]) if run else by_kernel(target, source, queue)
    streams.submit(work, queue)


def by_kernel(target: ArrayArg, source: ArrayArg, queue: Queue) -> Work:
    """Whatever their type and rank, the arrays go as words, along as few axes as they allow."""
    element = target.layout.element
    word = SCALARS[f"u{8 * element.alignment}"]
    words = element.size // word.size
    laid = zip(target.layout.shape, target.layout.strides, source.layout.strides, strict=True)
    axes = [(words, 1, 1)]
    # The target's closest elements go to neighbouring threads.
    for size, to, at in sorted(laid, key=lambda axis: abs(axis[1])):
        inner, inner_to, inner_at = axes[-1]
        if size > 1 and (to * words, at * words) == (inner * inner_to, inner * inner_at):
            axes[-1] = inner * size, inner_to, inner_at
        elif size > 1:
            axes[len(axes) - (inner == 1) :] = [(size, to * words, at * words)]

    def flat(array: ArrayArg) -> ArrayArg:
        low, high = array.extent()
        return replace(array, layout=dense(word, ((high - low) // word.size,)), pointer=low)

    starts = tuple(-each.layout.low // word.size for each in (target, source))
    count = target.layout.size * words
    arguments = flat(target), flat(source), starts, tuple(axes), count
    prepared = dispatch.prepare(_strided_copy().over(count), arguments, {}, queue)
    assert prepared is not None
    return prepared.work()


@cache
def _strided_copy() -> Kernel:
    return kernel(checks=False)(strided_copy)


def strided_copy(target: Any, source: Any, starts: Any, axes: Any, count: int) -> None:
    rest = threads.global_idx.x
    if rest < count:
        to, at = starts
        for size, to_step, at_step in axes:
            rest, index = divmod(rest, size)
            to += index * to_step
            at += index * at_step
        target[to] = source[at]
