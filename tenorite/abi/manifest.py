"""All that a host must know of kernels that were compiled ahead of time. See docs/aot.md."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

import tenorite
from tenorite import abi
from tenorite.abi.messages import Message
from tenorite.errors import CompileError, LaunchError, Location
from tenorite.types.core import LAYOUTS, SCALARS, ArrayHints, ArrayType, Record, Scalar
from tenorite.types.options import Dim3, block_shape

FORMAT, VERSION = "tenorite-manifest", 1


class Argument(NamedTuple):
    name: str
    type: Scalar | ArrayType
    facts: ArrayHints


class Entry(NamedTuple):
    """One kernel."""

    interface: abi.Interface
    arguments: tuple[Argument, ...]
    block: Dim3 | None
    small_grid: bool


def digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()


def describe(entries: Iterable[Entry], target: str, code: Iterable[bytes]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "abi": abi.VERSION,
        "compiler": tenorite.__version__,
        "target": target,
        "sha256": [*map(digest, code)],
        "kernels": [*map(_kernel, entries)],
    }


def _kernel(entry: Entry) -> dict[str, Any]:
    interface, own = entry.interface, [*parameters(entry)]
    offsets, written = abi.parameter_offsets(each["size"] for each in own), [*interface.written]
    return {
        "name": interface.symbol,
        "arguments": [_argument(each, written) for each in entry.arguments],
        "parameters": [each | {"offset": at} for each, at in zip(own, offsets, strict=False)],
        "parameter_bytes": offsets[-1],
        "block": entry.block and [*entry.block],
        "small_grid": entry.small_grid,
        "cooperative": interface.cooperative,
        "static_shared": interface.static_shared,
        "dynamic_shared": interface.dynamic_shared,
        "wgmma": interface.uses_wgmma,
        "tensor_maps": [*map(asdict, interface.tensor_maps)],
        "checks": [
            {
                "error": each.error,
                **_message(each.message),
                "places": [[at.file, at.line, at.column] for at in each.places],
            }
            for each in interface.checks
        ],
        "prints": [
            {"tag": f"{abi.tag_of(each):#x}", **_message(each)} for each in interface.prints
        ],
    }


def _message(message: Message) -> dict[str, str]:
    return {"message": message.template, "kinds": message.kinds}


def _argument(argument: Argument, written: list[bool]) -> dict[str, Any]:
    name, of, facts = argument
    if isinstance(of, Scalar):
        return {"name": name, "type": of.name}
    return {
        "name": name,
        "type": "array",
        "element": of.element.name if isinstance(of.element, Scalar) else "record",
        "element_size": of.element.size,
        "rank": of.rank,
        "written": written.pop(0),
        "assumes": {
            "layout": of.layout,
            "alignment": 16 if facts.aligned else of.element.alignment,
            "small": facts.small,
            "distinct": facts.distinct,
            "disjoint": facts.disjoint,
        },
    }


def parameters(entry: Entry) -> Iterator[dict[str, Any]]:
    for at, (_, of, _) in enumerate(entry.arguments):
        if isinstance(of, Scalar):
            yield {"role": "value", "argument": at, "size": of.size}
            continue
        yield {"role": "pointer", "argument": at, "size": 8}
        for role in ("size", "stride"):
            yield from (
                {"role": role, "argument": at, "axis": n, "size": 8} for n in range(of.rank)
            )
    interface = entry.interface
    yield from ({"role": "tensor_map", "size": abi.TENSOR_MAP_BYTES} for _ in interface.tensor_maps)
    services = {
        "log": interface.prints,
        "counter": interface.cooperative,
        "record": interface.checks,
    }
    yield from ({"role": role, "size": 8} for role, present in services.items() if present)


def read(text: str | bytes, file: str, code: bytes) -> dict[str, Entry]:
    try:
        whole = json.loads(text)
        if whole["format"] != FORMAT:
            raise ValueError(f"its format is {whole['format']!r}")
        if whole["version"] > VERSION or whole["abi"] > abi.VERSION:
            raise CompileError(f"{file} is a manifest of a later version", "upgrade Tenorite")
        if whole["sha256"] and digest(code) not in whole["sha256"]:
            hint = 'compile both again; or, if you made one file from the other, empty its "sha256"'
            raise CompileError(f"{file} is the manifest of other code", hint)
        return {each["name"]: _entry(each) for each in whole["kernels"]}
    except (ValueError, LookupError, TypeError, RecursionError, LaunchError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        hint = "write one with `tenorite compile --manifest`"
        raise CompileError(f"{file} is not a manifest: {why}", hint) from None


def _entry(kernel: Any) -> Entry:
    def check(of: Any) -> abi.Check:
        places = tuple(Location(*each) for each in of["places"])
        return abi.Check(of["error"], Message(of["message"], of["kinds"]), places)

    interface = abi.Interface(
        str(kernel["name"]),
        tuple(bool(each["written"]) for each in kernel["arguments"] if each["type"] == "array"),
        tuple(map(check, kernel["checks"])),
        tuple(Message(each["message"], each["kinds"]) for each in kernel["prints"]),
        bool(kernel["cooperative"]),
        int(kernel["static_shared"]),
        int(kernel["dynamic_shared"]),
        tuple(abi.TensorMap(**each) for each in kernel["tensor_maps"]),
        bool(kernel["wgmma"]),
    )
    block = block_shape(kernel["block"]) if kernel["block"] else None
    arguments = tuple(map(_read_argument, kernel["arguments"]))
    return Entry(interface, arguments, block, bool(kernel["small_grid"]))


def _read_argument(stated: Any) -> Argument:
    if stated["type"] != "array":
        return Argument(stated["name"], SCALARS[stated["type"]], ArrayHints())
    assumes, size = stated["assumes"], int(stated["element_size"])
    if assumes["layout"] not in LAYOUTS:
        raise ValueError(f"{assumes['layout']!r} is no layout")
    is_record = stated["element"] == "record"
    element = Record(size, min(size & -size, 8), 1) if is_record else SCALARS[stated["element"]]
    of = ArrayType(element, (None,) * stated["rank"], assumes["layout"])
    facts = (assumes[name] for name in ("small", "distinct", "disjoint"))
    return Argument(stated["name"], of, ArrayHints(assumes["alignment"] == 16, *facts))
