"""The guards of one compile: what it read from the host, for each launch to check again."""

import builtins
import keyword
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenorite.capture import snapshots, unpatched
from tenorite.capture.snapshots import Bindings, Namer, Snapshot, Unstable
from tenorite.errors import CompileError
from tenorite.types.reflection import evaluated_annotations

if TYPE_CHECKING:
    from tenorite.types.device_function import DeviceFunction

unpatched.remember()

MISSING = object()
_LIBRARIES = ("tenorite", "numpy", "ml_dtypes", "builtins")
"""Packages whose classes are taken never to change."""
_NUMPYS = np.dtype, np.number, np.finfo, np.iinfo
_DATA = int, float, complex, str, tuple, np.generic, np.ndarray
_LIVE_DICTS = (FunctionType, "__kwdefaults__"), (partial, "keywords"), (object, "__dict__")
"""Attributes that hold a dict which the compiler reads, and which can be changed in place."""


def _package(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    return str(name).partition(".")[0]


def is_ours(thing: ModuleType | FunctionType | type) -> bool:
    """A function that wraps one of ours takes its `__module__`, but not its globals."""
    if isinstance(thing, FunctionType):
        return _is_fixed(thing.__globals__, is_item=True)
    return _package(thing) == "tenorite"


def is_users(cls: type) -> bool:
    """Return whether a class is from neither Python, NumPy nor Tenorite."""
    return _package(cls) not in _LIBRARIES and _package(cls) not in sys.stdlib_module_names


def _is_fixed(holder: Any, is_item: bool) -> bool:
    if is_item:
        return str(holder.get("__name__")).partition(".")[0] == "tenorite"
    if isinstance(holder, FunctionType):
        return is_ours(holder) and not holder.__closure__
    if isinstance(holder, type):  # one that `exec` makes says that it is a builtin
        home = sys.modules.get(holder.__module__)
        return _package(holder) in _LIBRARIES and getattr(home, holder.__name__, None) is holder
    if isinstance(holder, ModuleType):
        return is_ours(holder) or unpatched.is_copy(holder)
    return type(holder) in (int, float, str, range) or isinstance(holder, _NUMPYS)


def _read(holder: Any, name: str, is_item: bool) -> object:
    return holder.get(name, MISSING) if is_item else getattr(holder, name, MISSING)


class ReadGuard(NamedTuple):
    """Guards a variable or an attribute."""

    holder: Any
    name: str
    is_item: bool
    """Whether the holder is a dict of globals or builtins, and not an object with attributes."""
    value: object
    expected: Snapshot

    def holds(self, bindings: Bindings) -> bool:
        present = _read(bindings(self.holder), self.name, self.is_item)
        return self.expected.matches(present, bindings)

    def tests(self, name: Namer) -> Iterator[str]:
        holder, own = name(self.holder), self.name
        if self.is_item and self.value is MISSING:
            yield f"{own!r} not in {holder}"
        elif self.is_item:
            yield from self.expected.tests(f"{holder}[{own!r}]", name)
        elif self.value is MISSING or not _is_identifier(own):
            yield from self.expected.tests(f"getattr({holder}, {own!r}, {name(MISSING)})", name)
        else:
            yield from self.expected.tests(f"{holder}.{own}", name)


def _is_identifier(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


class ComputedGuard(NamedTuple):
    """Guards the result of host code that may read anything, by running that code again."""

    evaluate: Callable[[Bindings], object]
    value: object
    expected: Snapshot

    def holds(self, bindings: Bindings) -> bool:
        return self.expected.matches(self.evaluate(bindings), bindings)

    def tests(self, name: Namer) -> Iterator[str]:
        yield "False"


class TableGuard(NamedTuple):
    """Guards a NumPy array whose elements the kernel reads."""

    value: NDArray[Any]
    name: str
    contents: bytes | None
    """The bytes that are embedded in the kernel; None if the table is a hidden argument."""
    expected: Snapshot

    @property
    def is_passed(self) -> bool:
        return self.contents is None

    def holds(self, bindings: Bindings) -> bool:
        has_layout = self.expected.matches(bindings(self.value), bindings)
        return has_layout and not self.has_changed(bindings)

    def has_changed(self, bindings: Bindings) -> bool:
        return self.contents is not None and not has_bytes(bindings(self.value), self.contents)

    def tests(self, name: Namer) -> Iterator[str]:
        yield from self.expected.tests(array := name(self.value), name)
        if self.contents is not None:
            yield f"{array}.tobytes() == {name(self.contents)}"


def has_bytes(array: NDArray[Any], contents: bytes) -> bool:
    """Compare an array with bytes of the same length, in place if it is contiguous."""
    if array.flags.c_contiguous:
        return contents.startswith(array)  # type: ignore[arg-type]
    return array.tobytes() == contents


Guard = ReadGuard | ComputedGuard | TableGuard


class Guards:
    def __init__(self) -> None:
        self.by_key: dict[Hashable, Guard] = {}
        """The guards, in the order of their reads: a later one may read an earlier one's value."""
        self.is_complete = True
        """False if the compile ran host code that another process could not check the inputs of."""
        self.is_extended = False
        """It ran an extension, or calls CUDA code: so only its IR says what it depends on."""
        self.externals: dict[str, DeviceFunction] = {}
        """What it must be linked with, by symbol."""
        self.exceptions: dict[str, type[Exception]] = {}
        """The user's own classes that the kernel raises, by the names that its checks have."""
        self.private: dict[int, NDArray[Any]] = {}
        """The arrays that were made while compiling, and that nothing else can reach, by id."""

    # Checking

    def check(self) -> Bindings | None:
        """Run the guards. The result is None if the kernel is out of date."""
        bindings = Bindings()
        for array in self.private.values():
            bindings.bind(array, array)
        try:
            for guard in self.by_key.values():
                if not guard.holds(bindings):
                    return None
        except Exception:  # the next compile reports it, with its line
            return None
        return bindings

    def all_hold(self) -> bool:
        return self.check() is not None

    def changed_tables(self) -> frozenset[int]:
        """Return the positions of the embedded tables whose elements alone have changed."""
        if all(table.is_passed for table in self.tables):
            return frozenset()
        rest = Guards()
        rest.by_key = {
            key: guard._replace(contents=None) if isinstance(guard, TableGuard) else guard
            for key, guard in self.by_key.items()
        }
        if (bindings := rest.check()) is None:
            return frozenset()
        return frozenset(n for n, table in enumerate(self.tables) if table.has_changed(bindings))

    def as_test(self, constant: Namer) -> str:
        """Write an expression that is quicker than `check`, and true only if that would pass.

        It may be false, or raise, although the guards hold.
        """
        names: dict[int, str] = {}

        def name(value: object) -> str:
            return names.get(id(value)) or names.setdefault(id(value), constant(value))

        tests = dict.fromkeys(test for guard in self.by_key.values() for test in guard.tests(name))
        return "False" if "False" in tests else " and ".join(tests) or "True"

    @property
    def tables(self) -> Sequence[TableGuard]:
        return [guard for guard in self.by_key.values() if isinstance(guard, TableGuard)]

    # Recording

    def observe(self, holder: object, name: str, is_item: bool = False) -> object:
        value = _read(holder, name, is_item)
        if _is_fixed(holder, is_item):
            return value
        earlier = self.by_key.get((id(holder), name))
        # A property may make a new view at each read, and the kernel should have one table.
        if isinstance(earlier, ReadGuard) and earlier.expected.matches(value, Bindings()):
            return earlier.value
        description = _description(holder, name, is_item, value)
        self.by_key[id(holder), name] = ReadGuard(holder, name, is_item, value, description)
        return value

    def expect(self, holder: dict[str, Any], name: str, value: object) -> None:
        """For an item that was read before the compile began."""
        self.by_key[id(holder), name] = ReadGuard(holder, name, True, value, snapshots.Same(value))

    def variable(self, function: FunctionType, name: str) -> object:
        """A name that is not local to a function: an enclosing variable, a global or a builtin."""
        if name in (enclosing := function.__code__.co_freevars):
            assert function.__closure__ is not None
            cell = function.__closure__[enclosing.index(name)]
            try:
                return self.observe(cell, "cell_contents")
            except ValueError:
                raise CompileError(f"the enclosing variable '{name}' has no value yet") from None
        value = self.observe(function.__globals__, name, is_item=True)
        if is_ours(function):
            if value is MISSING:
                return getattr(unpatched.unpatched(builtins), name, MISSING)
            return unpatched.unpatched(value)
        return self.observe(vars(builtins), name, is_item=True) if value is MISSING else value

    def attribute(self, holder: object, name: str) -> object:
        try:
            return self.observe(holder, name)
        except Unstable:
            raise unstable(f"'{name}'") from None
        except Exception as error:
            raise CompileError(
                f"reading '{name}' raised {type(error).__name__}: {error}"
            ) from error

    def declaration(self, function: FunctionType) -> None:
        """Guard all that a call of a function depends on, but for the names in its body."""
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            # A function's first defaults would change no call that works without them.
            if getattr(function, name) is not None:
                self.attribute(function, name)
        # Those that cannot be evaluated are an error, unless nothing reads them.
        if evaluated_annotations(function) is not None:
            self.attribute(function, "__annotations__")

    def computed(self, key: Hashable, what: str, evaluate: Callable[[Bindings], object]) -> Any:
        """Run host code that may read anything, and have each launch run it again.

        The code must pass the host objects that it uses through the bindings that it is given.
        Calls with one key share one result.
        """
        self.is_complete = False
        if (key := (ComputedGuard, key)) not in self.by_key:
            value = evaluate(Bindings())
            try:
                description = snapshots.describe(value, evaluate(Bindings()))
            except Unstable:
                raise unstable(what) from None
            self.by_key[key] = ComputedGuard(evaluate, value, description)
        return self.by_key[key].value

    def table(self, array: NDArray[Any], name: str, is_passed: bool) -> TableGuard:
        if (key := (TableGuard, id(array), is_passed)) not in self.by_key:
            contents = None if is_passed else array.tobytes()
            self.by_key[key] = TableGuard(array, name, contents, snapshots.Array(array))
        guard = self.by_key[key]
        assert isinstance(guard, TableGuard)
        return guard


def unstable(what: str) -> CompileError:
    return CompileError(
        f"{what} gives a new value every time, so it is not a constant",
        "compute it on the host, and pass it to the kernel as an argument",
    )


def _description(holder: object, name: str, is_item: bool, value: object) -> Snapshot:
    if type(value) is dict and not is_item:
        if isinstance(holder, FunctionType) and name == "__annotations__":
            return snapshots.Equal(value.copy())
        if any(isinstance(holder, kind) and name == own for kind, own in _LIVE_DICTS):
            return snapshots.describe_parts(value, value)
    is_stored = is_item or isinstance(holder, CellType | FunctionType)
    try:
        return snapshots.describe(value, value if is_stored else _read(holder, name, is_item))
    except Unstable:
        if isinstance(value, _DATA) and not is_stored:
            raise
        return snapshots.Same(value)
