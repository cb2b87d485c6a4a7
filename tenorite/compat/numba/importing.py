"""`install`, which makes `from numba import cuda` give ours."""

import sys
from importlib import import_module
from multiprocessing import spawn
from types import ModuleType

from tenorite.compat.numba import cpu
from tenorite.compat.numba.missing import lacking, refusing

_OURS = "tenorite.compat.numba"
_CUDA = {
    **{name: f"_cuda.{name}" for name in "atomic cg const local random shared".split()},
    **dict.fromkeys(("devicearray", "cudadrv.devicearray"), "_cuda.devicearray"),
    **dict.fromkeys(("errors", "core.errors", "cudadrv.error"), "errors"),
    **dict.fromkeys(("config", "core.config"), "config"),
    "types": "types",
}
_THE_REST = {
    **dict.fromkeys(("types", "core.types"), "types"),
    **dict.fromkeys(("errors", "core.errors"), "errors"),
    **dict.fromkeys(("config", "core.config"), "config"),
}


class _Refuser:
    """Comes before the finders that would load numba's own modules under ours."""

    def __init__(self, package: str) -> None:
        self.package = package

    def find_spec(self, name: str, *rest: object) -> None:
        owner, _, own = name.rpartition(".")
        if f"{owner}.".startswith(f"{self.package}."):
            known = [each for each in vars(sys.modules[owner]) if not each.startswith("_")]
            raise lacking(owner, own, known, ModuleNotFoundError)


class _Installer:
    """A process that `multiprocessing` spawns unpickles it before it imports the program."""

    def __reduce__(self) -> tuple[object, ...]:
        return install, ()


def install() -> None:
    """For this process and its workers. Of an installed numba, all but `numba.cuda` stays."""
    if any(isinstance(each, _Refuser) for each in sys.meta_path):
        return
    if numba := cpu.installed():
        for name in [name for name in sys.modules if name.startswith("numba.cuda.")]:
            del sys.modules[name]
    else:
        _add("numba", import_module(_OURS), _THE_REST)
    add_cuda("numba.cuda")
    if numba:
        numba.cuda = sys.modules["numba.cuda"]
    sys.meta_path.insert(0, _Refuser("numba.cuda" if numba else "numba"))
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**prepare(name), _OURS: _Installer()}


def add_cuda(name: str) -> None:
    _add(name, import_module(f"{_OURS}._cuda"), _CUDA)


def _add(package: str, module: ModuleType, members: dict[str, str]) -> None:
    sys.modules[package] = module
    for name, ours in members.items():
        holder, _, own = f"{package}.{name}".rpartition(".")
        if holder not in sys.modules:
            part = holder.rpartition(".")[2]
            between = vars(module).setdefault(part, ModuleType(f"{module.__name__}.{part}"))
            between.__path__, between.__getattr__ = [], refusing(holder, vars(between))
            sys.modules[holder] = sys.modules[between.__name__] = between
        sys.modules[f"{holder}.{own}"] = member = import_module(f"{_OURS}.{ours}")
        setattr(sys.modules[holder], own, member)
