"""`tn.Graph`: work that is recorded once, and queued many times at the cost of one launch."""

from typing import Any, Self

from tenorite.capture.guards import has_bytes
from tenorite.capture.snapshots import Bindings
from tenorite.errors import LaunchError
from tenorite.runtime import streams
from tenorite.runtime.entry_point import entry_point
from tenorite.runtime.interface import Access, Device, Work
from tenorite.runtime.interop import libraries, torch_autograd


class Graph:
    """In a `with` statement it records launches and copies instead of running them.

    It keeps their arrays alive. Numbers are fixed when recorded; arrays are read when replayed.
    A replay raises if a global or a table that a kernel reads has changed since.
    """

    def __init__(self) -> None:
        self._is_begun = self._is_made = False
        self._device: Device | None = None

    def __reduce__(self) -> Any:
        raise LaunchError("a graph belongs to its process, and cannot be pickled or copied")

    def __enter__(self) -> Self:
        if self._is_begun:
            raise LaunchError("a graph records once; make a new tn.Graph")
        self._is_begun = True
        streams.begin(self, streams.Recording())
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        recording = streams.leave(self).recording
        assert recording is not None
        recording.is_open = False
        if failure:
            return
        if device := recording.device:
            accesses = [each for work in recording.work for each in work.accesses]
            run = device.graph([each.run for each in recording.work])
            self._work = Work(run, _distinct(accesses))
            self._parts = recording.work
            self._askers = {each.ask_stream for each, _ in accesses if each.ask_stream}
            self._aliases = [libraries.alias(each.owner) for each, _ in accesses]
            self._tensor_uses = torch_autograd.merged(
                "a kernel in a tn.Graph", recording.tensor_uses
            )
            # What changed within the block was meant to differ between launches, as arguments do.
            guards = map(_Guard, dict.fromkeys(recording.kernels))
            self._guards = [guard for guard in guards if guard.holds()]
        self._device, self._is_made = device, True

    @entry_point
    def replay(self, stream: Any = None) -> None:
        """Queue the recorded work. Within another graph's `with`, it becomes part of that."""
        if not self._is_made:
            raise LaunchError(
                "this graph has not been recorded: use it in a `with` statement first"
            )
        stream = streams.check_stream(stream)
        if (device := self._device) is None:
            return
        if isinstance(stream, streams.Stream) and stream._queue.device is not device:
            where = stream._queue.device.name
            raise LaunchError(f"the graph is on {device.name}, but the stream is on {where}")
        for guard in self._guards:
            if not guard.holds():
                raise LaunchError(
                    f"a global or a table that {guard.kernel.name} reads has changed since this "
                    "graph was recorded; record it again, or keep the value in a device array"
                )
        if outer := streams.recording():
            outer.kernels += (guard.kernel for guard in self._guards)
            outer.tensor_uses += self._tensor_uses
        else:
            for use in self._tensor_uses:
                use.declare()
        work = self._work
        owners = {handle for ask in self._askers if (handle := ask()) is not None}
        queue = streams.queue_for(device, stream, owners)
        if outer or queue.is_capturing():
            for each in self._parts:
                streams.submit(Work(each.run, each.accesses, self), queue)
        else:
            device.submit(Work(work.run, work.accesses, self, owners, work.notes), queue)


class _Guard:
    """Checks that a recorded kernel would still take the same values from the host."""

    def __init__(self, kernel: streams.RecordedKernel) -> None:
        self.kernel, scope = kernel, dict[str, object]()

        def name(value: object) -> str:
            scope[key := f"c{len(scope)}"] = value
            return key

        self._quick = eval(f"lambda: {kernel.guards.as_test(name)}", scope)
        arrays = [table.value for table in kernel.guards.tables if table.is_passed]
        self._hidden = [(arrays[index], contents) for index, contents in kernel.contents]

    def holds(self) -> bool:
        try:
            is_unchanged = self._quick()
        except Exception:  # a name has gone, or a property raises: the full check decides
            is_unchanged = False
        if is_unchanged and not self._hidden:
            return True
        bindings = Bindings() if is_unchanged else self.kernel.guards.check()
        return bindings is not None and all(
            has_bytes(bindings(array), contents) for array, contents in self._hidden
        )


def _distinct(accesses: list[Access]) -> list[Access]:
    found = {(each.pointer, each.layout, writes): (each, writes) for each, writes in accesses}
    return [*found.values()]
