"""What a launcher does about streams, once the default one is not all that it has to use.

These repeat `streams.queue_for` and `Gpu.submit`, but leave every capture to the full path.
"""

from typing import Any

from tenorite.runtime import streams
from tenorite.runtime.cuda.context import PER_THREAD_STREAM, Event
from tenorite.runtime.cuda.device import Gpu
from tenorite.runtime.interface import Queue
from tenorite.runtime.interop.array_args import DeviceArrayBase

EPOCH_ATTRIBUTES = "read_epoch", "write_epoch"
"""Where a device array notes its latest claim, indexed by whether that was for writing."""


def chosen_queue(gpu: Gpu, named: streams.StreamArg, owner: int) -> Queue | None:
    """Return the queue for a launch, or None if the full path must decide.

    `named` is the launch's own stream, and `owner` that of its arrays' library, or 0.
    """
    if isinstance(named, int):
        return gpu.known_queue_at(named) if streams.may_skip_full_path(gpu) else None
    queue = streams.fast_path_queue(gpu, named)
    return gpu.known_queue_at(owner) if queue is gpu.default else queue


def chosen_stream(gpu: Gpu, named: streams.StreamArg, owner: int) -> int | None:
    """Like `chosen_queue`, for a launch with no memory of ours, which needs only a handle.

    Unless that is `owner`, the caller must ask whether it is being captured.
    """
    if isinstance(named, int) and (
        named == owner or (gpu.is_only_gpu and named > PER_THREAD_STREAM)
    ):
        return named if streams.may_skip_full_path(gpu) else None
    if (queue := chosen_queue(gpu, named, 0)) is None:
        return None
    return owner if queue is gpu.default and named is None else queue.handle


def is_any_captured(gpu: Gpu, *handles: int) -> bool:
    if not any(map(gpu.try_capture_status, handles)):
        return False
    with gpu.context.current():
        return any(map(gpu.context.is_blocked, handles))


def order(gpu: Gpu, first: int, second: int) -> None:
    """Make a stream's later work wait for another's work so far. Neither may be being captured."""
    event = gpu.spare_events.pop(first, None)
    if event is None or gpu.try_order(event.address, first, second):
        with gpu.context.current():
            if not (event and event.move_to_end(first)):
                event = Event(gpu.context, first)
            event.precede_unblocked(second)
    # A wait is for the event as it was then, so it can be recorded again at once.
    gpu.spare_events.store(first, event)


def claim(
    gpu: Gpu, queue: Any, *arrays: tuple[DeviceArrayBase, bool], queued: Any = None
) -> object:
    """Order work with other uses of our arrays. Once it is queued, pass the epoch as `queued`."""
    spans: Any = [(array.memory, array.low, array.high, writes) for array, writes in arrays]
    epoch = gpu.hazards.confirm(queue, spans, queued) if queued else gpu.hazards.claim(queue, spans)
    for array, writes in arrays:
        setattr(array, EPOCH_ATTRIBUTES[writes], epoch)
    return epoch
