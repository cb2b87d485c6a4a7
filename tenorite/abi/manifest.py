"""Writes and reads manifests: all that a host needs to launch kernels compiled ahead of time.

See docs/aot.md for the format.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import starmap
from typing import Any, NamedTuple

import tenorite
from tenorite import abi
from tenorite.abi.assumptions import Assumption, assumption_from_fields
from tenorite.abi.messages import Message
from tenorite.abi.parameters import buffer_from_fields, buffer_type, type_from_fields
from tenorite.errors import CompileError, LaunchError, Location
from tenorite.lang.slides import suit_tma
from tenorite.types.core import LAYOUTS, SCALARS, ArrayHints, ArrayType, Record, Scalar
from tenorite.types.options import Dim3, block_shape

FORMAT, VERSION = "tenorite-manifest", 1


class Argument(NamedTuple):
    name: str
    type: Scalar | ArrayType
    hints: ArrayHints


class Entry(NamedTuple):
    """The manifest's description of one kernel."""

    interface: abi.Interface
    arguments: tuple[Argument, ...]
    block: Dim3 | None
    small_grid: bool

    @property
    def all_arguments(self) -> list[Argument]:
        """The kernel's own arguments, and then its hidden buffers."""
        hints = ArrayHints(aligned=True, small=True, distinct=True)
        buffers = (Argument(b.name, buffer_type(b), hints) for b in self.interface.buffers)
        return [*self.arguments, *buffers]


def digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()


def describe(entries: Iterable[Entry], target: str, code: Iterable[bytes]) -> dict[str, Any]:
    """Return the manifest as JSON data.

    `code` holds the contents of the files that it goes with.
    """
    kernels = [*map(_write_kernel, entries)]
    # A reader that knows nothing of assumptions must refuse the manifest, and not ignore them.
    has_assumptions = any("assumptions" in kernel for kernel in kernels)
    return {
        "format": FORMAT,
        "version": VERSION,
        "abi": abi.TILE_VERSION if has_assumptions else abi.VERSION,
        "compiler": tenorite.__version__,
        "target": target,
        "sha256": [*map(digest, code)],
        "kernels": kernels,
    }


def _write_kernel(entry: Entry) -> dict[str, Any]:
    interface, params = entry.interface, [*parameters(entry)]
    *offsets, size = abi.parameter_offsets(param["size"] for param in params)
    written = iter(interface.written)
    arguments = [_write_argument(argument, written) for argument in entry.all_arguments]
    for fields, buffer in zip(arguments[len(entry.arguments) :], interface.buffers, strict=True):
        fields["buffer"] = {"shape": [*buffer.shape], "info": json.loads(buffer.info)}
    return {
        "name": interface.symbol,
        "arguments": arguments,
        "parameters": [param | {"offset": offsets[index]} for index, param in enumerate(params)],
        "parameter_bytes": size,
        "block": [*block] if (block := interface.block or entry.block) else None,
        **({"assumptions": _write_assumptions(entry)} if interface.block else {}),
        **({"cluster": interface.cluster} if interface.cluster > 1 else {}),
        "small_grid": entry.small_grid,
        "cooperative": interface.cooperative,
        "static_shared": interface.static_shared,
        "dynamic_shared": interface.dynamic_shared,
        "wgmma": interface.uses_wgmma,
        "tensor_maps": [*map(_write_tensor_map, interface.tensor_maps)],
        "checks": [
            {
                "error": check.error,
                **_write_message(check.message),
                "places": [[place.file, place.line, place.column] for place in check.places],
            }
            for check in interface.checks
        ],
        "prints": [
            {"tag": f"{abi.print_tag(message):#x}", **_write_message(message)}
            for message in interface.prints
        ],
    }


def _write_assumptions(entry: Entry) -> list[dict[str, Any]]:
    """Describe what a tile kernel relies on, which leaves out the answers of 0."""
    names = [arg.name for arg in entry.all_arguments if isinstance(arg.type, ArrayType)]
    return [
        fact._asdict() | {"arguments": [*fact.arguments], "meaning": fact.describe(names)}
        for fact in entry.interface.assumptions
        if fact.answer
    ]


def _write_tensor_map(box: abi.TensorMap) -> dict[str, Any]:
    fields = asdict(box)
    lists = {name: [*items] for name in ("axes", "windows") if (items := fields.pop(name))}
    return fields | lists


def _write_message(message: Message) -> dict[str, str]:
    return {"message": message.template, "kinds": message.kinds}


def _write_argument(argument: Argument, written: Iterator[bool]) -> dict[str, Any]:
    name, ty, hints = argument
    if isinstance(ty, Scalar):
        return {"name": name, "type": ty.name}
    return {
        "name": name,
        "type": "array",
        "element": ty.element.name if isinstance(ty.element, Scalar) else "record",
        "element_size": ty.element.size,
        "rank": ty.rank,
        "written": next(written),
        "assumes": {
            "layout": ty.layout,
            "alignment": 16 if hints.aligned else ty.element.alignment,
            "small": hints.small,
            "distinct": hints.distinct,
            "disjoint": hints.disjoint,
        },
    }


def parameters(entry: Entry) -> Iterator[dict[str, Any]]:
    """Yield the role and size of each PTX parameter: the arguments' first, then the hidden ones."""
    for index, (_, ty, _) in enumerate(entry.all_arguments):
        if isinstance(ty, Scalar):
            yield {"role": "value", "argument": index, "size": ty.size}
            continue
        yield {"role": "pointer", "argument": index, "size": 8}
        for role in ("size", "stride"):
            for axis in range(ty.rank):
                yield {"role": role, "argument": index, "axis": axis, "size": 8}
    interface = entry.interface
    for _ in interface.tensor_maps:
        yield {"role": "tensor_map", "size": abi.TENSOR_MAP_BYTES}
    pointers = {
        "log": interface.prints,
        "counter": interface.cooperative,
        "record": interface.checks,
    }
    yield from ({"role": role, "size": 8} for role, present in pointers.items() if present)


def read(text: str | bytes, file: str, code: bytes) -> dict[str, Entry]:
    """Parse a manifest, check that it describes `code`, and return its kernels by name."""
    try:
        manifest = json.loads(text)
        if manifest["format"] != FORMAT:
            raise ValueError(f"its format is {manifest['format']!r}")
        if manifest["version"] > VERSION or manifest["abi"] > abi.TILE_VERSION:
            raise CompileError(f"{file} is a manifest of a later version", "upgrade Tenorite")
        if manifest["sha256"] and digest(code) not in manifest["sha256"]:
            hint = 'compile both again; or, if you made one file from the other, empty its "sha256"'
            raise CompileError(f"{file} is the manifest of other code", hint)
        return {kernel["name"]: _read_kernel(kernel) for kernel in manifest["kernels"]}
    except (ValueError, LookupError, TypeError, RecursionError, LaunchError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        hint = "write one with `tenorite compile --manifest`"
        raise CompileError(f"{file} is not a manifest: {reason}", hint) from None


def _read_kernel(kernel: Any) -> Entry:
    arguments = tuple(_read_argument(arg) for arg in kernel["arguments"] if "buffer" not in arg)
    interface = abi.Interface(
        str(kernel["name"]),
        tuple(bool(arg["written"]) for arg in kernel["arguments"] if arg["type"] == "array"),
        tuple(map(_read_check, kernel["checks"])),
        tuple(map(_read_message, kernel["prints"])),
        bool(kernel["cooperative"]),
        int(kernel["static_shared"]),
        int(kernel["dynamic_shared"]),
        tuple(map(_read_tensor_map, kernel["tensor_maps"])),
        bool(kernel["wgmma"]),
        tuple(_read_buffer(arg) for arg in kernel["arguments"] if "buffer" in arg),
        cluster=int(kernel.get("cluster", 1)),
    )
    block = block_shape(kernel["block"]) if kernel["block"] else None
    entry = Entry(interface, arguments, block, bool(kernel["small_grid"]))
    return _with_assumptions(entry, kernel["assumptions"]) if "assumptions" in kernel else entry


def _with_assumptions(entry: Entry, listed: Any) -> Entry:
    if entry.block is None:
        raise ValueError(f"the tile kernel {entry.interface.symbol} has no block")
    ranks = [arg.type.rank for arg in entry.all_arguments if isinstance(arg.type, ArrayType)]
    assumptions = tuple(
        assumption_from_fields([fields[name] for name in Assumption._fields], ranks)
        for fields in listed
    )
    interface = replace(entry.interface, block=entry.block, assumptions=assumptions)
    return entry._replace(interface=interface)


def _read_tensor_map(fields: Any) -> abi.TensorMap:
    if (box := abi.TensorMap(**fields)).axes and not abi.are_inner_axes(box.axes):
        raise ValueError(f"{fields['axes']!r} is no pair of axes")
    if box.windows and not suit_tma(box.windows):
        raise ValueError(f"{fields['windows']!r} are no windows that TMA can copy")
    return box


def _read_buffer(argument: Any) -> abi.Buffer:
    ty = type_from_fields([argument["element"], argument["buffer"]["shape"], "contiguous"])
    return buffer_from_fields([argument["name"], json.dumps(argument["buffer"]["info"])], ty)


def _read_message(fields: Any) -> Message:
    return Message(fields["message"], fields["kinds"])


def _read_check(check: Any) -> abi.Check:
    places = tuple(starmap(Location, check["places"]))
    return abi.Check(check["error"], _read_message(check), places)


def _read_argument(argument: Any) -> Argument:
    if argument["type"] != "array":
        return Argument(argument["name"], SCALARS[argument["type"]], ArrayHints())
    assumes, size = argument["assumes"], int(argument["element_size"])
    if assumes["layout"] not in LAYOUTS:
        raise ValueError(f"{assumes['layout']!r} is no layout")
    is_record = argument["element"] == "record"
    element = Record(size, min(size & -size, 8), 1) if is_record else SCALARS[argument["element"]]
    ty = ArrayType(element, (None,) * argument["rank"], assumes["layout"])
    flags = (assumes[name] for name in ("small", "distinct", "disjoint"))
    return Argument(argument["name"], ty, ArrayHints(assumes["alignment"] == 16, *flags))
