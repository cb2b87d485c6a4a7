"""The two ways from LLVM IR to PTX. Each takes text and gives text or an error."""

import atexit
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, Protocol
from weakref import WeakSet

import tenorite
from tenorite import config, forks, registry
from tenorite.cache import toolchain
from tenorite.codegen.nvptx import peepholes
from tenorite.codegen.nvptx.targets import LLVM_FLAGS, QUADRATIC_PASSES, TRIPLE, Target, is_huge
from tenorite.errors import CompileError, CompilerCrash, DriverError

MIN_LLC = 21
_MOST_WORKERS = 8
_KILLED = -9, -15
"""The statuses of a process that another has ended."""
_ERRORS = {each.__name__: each for each in (CompileError, CompilerCrash, DriverError)}

_SERVE = (
    "import json, sys; sys.path[:] = json.loads(sys.stdin.readline()); "
    "from tenorite.codegen.worker import serve; serve()"
)

OverlappedWork = Callable[[], None] | None
"""Work for this process while LLVM's is busy."""


class Backend(Protocol):
    @property
    def identity(self) -> object:
        """For the key of a cached kernel."""

    def assemble(self, text: str, target: Target, ptx: int) -> str: ...


def _complaint(log: str) -> str:
    """What LLVM said, without its stack dump."""
    return re.split(r"PLEASE submit a bug report|Stack dump", log)[0].strip()


_processes: WeakSet["_Process"] = WeakSet()
_lock = forks.awaited(forks.lock())
"""Guards the lists of workers, so that a forked child knows every pipe that it has inherited."""


class _Process:
    def __init__(self) -> None:
        self.log = tempfile.TemporaryFile(buffering=0)
        try:
            # In its own session or group, so that Ctrl-C at a prompt does not end it.
            self.child: subprocess.Popen[bytes] = forks.spawn(
                [sys.executable or "", "-P", "-c", _SERVE],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.log,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                env={"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ},  # fewer page faults
            )
        except OSError as error:
            raise DriverError(f"cannot start LLVM's process, {sys.executable}: {error}") from None
        _processes.add(self)
        # The path may no longer lead to this package, after a change of directory for one.
        self.tell([*registry.import_path(), os.path.dirname(tenorite.__path__[0])])

    def disown(self) -> None:
        """Close a forked child's copies of the pipes, and leave the process to the parent."""
        pipes: Sequence[Any] = self.child.stdin, self.child.stdout
        for pipe in pipes:
            pipe.raw.close()  # the buffer above it may be locked, or hold half a request
        self.log.close()
        self.child.returncode = 0

    def tell(self, request: object) -> None:
        assert self.child.stdin is not None
        with contextlib.suppress(OSError):  # it has died: EPIPE, or EINVAL on Windows
            self.child.stdin.write(json.dumps(request).encode() + b"\n")
            self.child.stdin.flush()

    def ask(self, request: object, meanwhile: OverlappedWork) -> bytes:
        """The reply, or nothing if the process has died."""
        assert self.child.stdout is not None
        self.tell(request)
        if meanwhile:
            meanwhile()
        return self.child.stdout.readline()

    def stop(self) -> str:
        """End the process, and return what it wrote to stderr."""
        if self.log.closed:
            return ""
        with contextlib.suppress(OSError), self.child:
            self.child.kill()
        with self.log:
            self.log.seek(0)
            return self.log.read().decode(errors="replace")


class Llvmlite:
    """llvmlite's LLVM, in worker processes that are started early, kept, and replaced if they die.

    There is one for each thread that is compiling, up to a limit.
    """

    identity = None

    def __init__(self) -> None:
        self._forget()
        atexit.register(self.stop)
        forks.in_child(self._forget)

    def _forget(self) -> None:
        self._idle: list[_Process] = []
        self._turns = threading.BoundedSemaphore(min(os.cpu_count() or 1, _MOST_WORKERS))
        self._busy = 0

    def start(self) -> None:
        with _lock:
            if not (self._idle or self._busy):
                self._idle.append(_Process())

    def warm_up(self, target: Target) -> None:
        """A module is coming. With a core to spare, bring LLVM's code into its caches first."""
        self.start()
        with _lock:
            if self._idle and not self._busy and (os.cpu_count() or 1) > 2:
                self._idle[-1].tell(("warm_up", target.name, target.min_ptx))

    def stop(self) -> None:
        with _lock:
            while self._idle:
                self._idle.pop().stop()

    @contextlib.contextmanager
    def _borrowed(self) -> Iterator[_Process]:
        with self._turns:
            with _lock:
                while self._idle and self._idle[-1].child.poll() is not None:
                    self._idle.pop().stop()
                process = self._idle.pop() if self._idle else _Process()
                self._busy += 1
            try:
                yield process
            except BaseException:
                process.stop()  # or its late reply would answer the next request
                raise
            else:
                self._idle.append(process)
            finally:
                with _lock:
                    self._busy -= 1

    def optimise(
        self, text: str, target: Target, ptx: int, meanwhile: OverlappedWork = None
    ) -> str:
        return self._ask("optimise", text, target.name, ptx, meanwhile=meanwhile)

    def assemble(self, text: str, target: Target, ptx: int) -> str:
        return self._ask("assemble", text, target.name, ptx)

    def compile(self, text: str, target: Target, ptx: int, meanwhile: OverlappedWork = None) -> str:
        """Both of those."""
        return self._ask("compile", text, target.name, ptx, meanwhile=meanwhile)

    def for_host(self, host: Sequence[object], texts: list[str]) -> bytes:
        """Link and compile modules into an object file for a `hosts.Host`."""
        return bytes.fromhex(self._ask("for_host", host, *texts))

    def _ask(self, *request: object, meanwhile: OverlappedWork = None) -> str:
        with self._borrowed() as process:
            if not (reply := process.ask(request, meanwhile)).endswith(b"\n"):
                complaint = _complaint(process.stop())
                if not complaint and process.child.returncode in _KILLED:
                    raise CompileError("LLVM stopped: it was killed", "memory may have run out")
                status = f"its status was {process.child.returncode}"
                raise CompilerCrash(f"LLVM stopped: {complaint or status}")
        kind, text = json.loads(reply)
        if kind != "text":
            raise _ERRORS[kind](text)
        return str(text)


def _disown_processes() -> None:
    while _processes:
        _processes.pop().disown()


forks.in_child(_disown_processes)
LLVMLITE = Llvmlite()


class Llc:
    """An external `llc`."""

    def __init__(self, name: str) -> None:
        remedy = f"name an llc from LLVM {MIN_LLC} or newer, such as llc-22 in Debian's llvm-22"
        if (path := shutil.which(name)) is None:
            raise DriverError(f"there is no program '{name}'; {remedy}")
        self.path = os.path.abspath(path)
        about = self._run("--version").stdout
        if (version := re.search(r"LLVM version (\d+)[.\w]*", about)) is None:
            raise DriverError(f"'{name}' is not llc: it reports no LLVM version; {remedy}")
        if int(version[1]) < MIN_LLC:
            raise DriverError(f"'{name}' is from {version[0]}, which is too old; {remedy}")
        if "nvptx64" not in about:
            raise DriverError(f"'{name}' was built without the NVPTX target; {remedy}")
        self.major = int(version[1])
        self.identity = about, toolchain.stamp(os.path.realpath(path))

    def _run(self, *arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
        try:
            with tempfile.TemporaryFile() as source:
                source.write(text.encode(errors="replace"))
                source.seek(0)
                return forks.run([self.path, *arguments], source)
        except OSError as error:
            raise DriverError(f"cannot run {self.path}: {error.strerror}") from None

    def assemble(self, text: str, target: Target, ptx: int) -> str:
        if self.major < 22:
            text = _for_llvm_21(text)
        return peepholes.emit_mended(text, lambda ir: self._emit(ir, target, ptx))

    def _emit(self, text: str, target: Target, ptx: int) -> str:
        machine = f"-mtriple={TRIPLE}", f"-mcpu={target.name}", f"-mattr=+ptx{ptx}"
        light = "-O2", *(f"--disable-{name}" for name in QUADRATIC_PASSES)
        effort = light if is_huge(text) else ("-O3",)
        done = self._run(*effort, *machine, *LLVM_FLAGS, "-o", "-", text=text)
        # An unknown CPU or PTX version is only a warning, and the output is for another.
        if done.returncode or "not a recognized" in done.stderr:
            kind = (
                CompilerCrash
                if done.returncode < 0 and done.returncode not in _KILLED
                else CompileError
            )
            raise kind(f"{self.path} failed: {_complaint(done.stderr)}")
        return done.stdout


def _for_llvm_21(text: str) -> str:
    """Drop the function attributes that LLVM 22's optimiser adds and 21 cannot parse."""
    newer = r" nocreateundeforpoison|, target_mem\d: \w+"
    return re.sub(r"^attributes #.*", lambda line: re.sub(newer, "", line[0]), text, flags=re.M)


_llc = cache(Llc)


def backend(llc: str | os.PathLike[str] | None = None) -> Backend:
    """The named `llc`, else the one in `TENORITE_LLC`, else llvmlite."""
    if not isinstance(llc, str | os.PathLike | None):
        raise DriverError(f"llc must be a name or a path, not {llc!r}")
    name = llc or config.LLC.get()
    return _llc(os.fspath(name)) if name else LLVMLITE
