"""The options of `compile` and `pipeline`."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from dataclasses import fields
from functools import partial
from typing import Any

from tenorite.cli.options import add_command, add_ir_options
from tenorite.codegen.nvptx.targets import DEFAULT_ARCH, TARGETS
from tenorite.errors import LaunchError
from tenorite.types.options import TILE_ONLY_OPTIONS, Options, TileOptions, block_shape

_OPTION_HELP = {
    "checks": "check indices and arithmetic at run time",
    "fastmath": "allow approximate and reordered float arithmetic",
    "fma": "fuse a multiplication and an addition",
    "lineinfo": "add line tables, for debuggers and profilers",
    "debug": "make an unoptimised build, whose variables cuda-gdb can print",
    "early_launch": "let the GPU set a kernel up while the one before it still runs",
    "block": "fix the block's size, such as 256 or 16,16",
    "max_registers": "limit the registers of a thread",
    "warps": "the warps in a tile kernel's block",
    "stages": "the buffers that a tile kernel's loops fill ahead",
    "tf32": "let a tile kernel's f32 products round their operands to tf32",
    "producer": "let a tile kernel's block have a further warp, which starts its copies",
    "cluster": "let so many blocks of a tile kernel share the operands that all of them load",
    "max_sm": "let a tile kernel use no instruction newer than this architecture, such as 80",
}


def _dest(option: str) -> str:
    """Name an option among a command's own, as `pipeline` has another use for `--stages`."""
    return "num_stages" if option == "stages" else option


def add_kernel_options(sub: ArgumentParser, lists_stages: bool = False) -> None:
    """Add a flag that sets each option of a kernel, and one with `no-` that clears it."""
    add = sub.add_argument_group("kernel options, which replace the decorator's").add_argument
    for field in fields(TileOptions):
        name, dest, summary = field.name, _dest(field.name), _OPTION_HELP.get(field.name)
        spellings = dict.fromkeys([dest] if lists_stages else [name, dest])
        flags = [f"--{spelling.replace('_', '-')}" for spelling in spellings]
        if isinstance(field.default, bool):
            add(*flags, action=BooleanOptionalAction, help=summary)
        else:
            add(*flags, dest=dest, type=partial(_parse_option, name), metavar="N", help=summary)
            negated = (f"--no{flag[1:]}" for flag in flags)
            add(*negated, dest=dest, action="store_const", const=(), help="leave it unset")


def _parse_option(name: str, text: str) -> object:
    try:
        numbers = tuple(map(int, text.strip("()").split(",")))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not an integer, or several with commas") from None
    try:
        value: Any = numbers[0] if len(numbers) == 1 else numbers
        value = block_shape(value) if name == "block" else value
        (TileOptions if name in TILE_ONLY_OPTIONS else Options)(**{name: value})
    except LaunchError as error:
        raise ArgumentTypeError(str(error)) from None
    return value


def option_overrides(options: Namespace) -> dict[str, Any]:
    """Return the kernel options that the flags have set or cleared."""
    given = {field.name: vars(options).get(_dest(field.name)) for field in fields(TileOptions)}
    return {name: None if new == () else new for name, new in given.items() if new is not None}


def add_commands(commands: Any) -> None:
    summary = "Print a kernel's PTX, or another stage."
    compile_ = add_command(commands, "compile", "compiling.compile", summary)
    summary = "Print every stage, under its name."
    pipeline = add_command(commands, "pipeline", "compiling.show_pipeline", summary)
    for add in (compile_.add_argument, pipeline.add_argument):
        add(
            "input",
            metavar="FILE[:KERNEL]",
            nargs="?",
            help="a Python file or module, or the .mlir or .ll of a stage (- reads stdin); "
            "KERNEL is any function, or KERNEL.forward or KERNEL.backward; by default every kernel",
        )
        add(
            "--args",
            help='argument types, such as "f32[:], f32[::1](aligned, small), int, N=8"',
        )
        add(
            "--typical",
            action="store_true",
            help="compile as a typical launch does: for contiguous, aligned arrays with 31-bit "
            "sizes and no overlap, and a small grid",
        )
        add("--small-grid", action="store_true", help="assume under 2^31 threads along each axis")
        add(
            "--device-function",
            action="store_true",
            help="make a function for CUDA C++ to call, even of one that returns nothing",
        )
        add("--arch", help=f"one of {', '.join(TARGETS)}; by default {DEFAULT_ARCH}")
        add(
            "--llc", metavar="PATH", help="make PTX with this llc; by default $TENORITE_LLC, if set"
        )
        add("--backend", metavar="NAME", help="nvptx (the default), sim, or one that --load adds")
    add_kernel_options(compile_)
    add_kernel_options(pipeline, lists_stages=True)

    add = compile_.add_argument
    add(
        "--emit",
        metavar="STAGE",
        help="mir, mem2reg, opt, llvm, llvm-ir, llvm-opt, ptx (the default), sass, cubin, "
        "or upstream, which is MLIR's own llvm and nvvm dialects"
        "; for a kernel with derivatives, also differentiate"
        "; for a tile kernel, also tile, tile-layout, tile-schedule and tile-lowered"
        "; with --backend, one of its stages, by default the last",
    )
    add("--manifest", metavar="FILE", help="write each kernel's launch interface, as JSON")
    add(
        "--remarks",
        action="store_true",
        help="on stderr, by line: checks left in loops, f64, local memory, and passes' remarks",
    )

    add = pipeline.add_argument
    add("--stages", default="", help="only these, such as mir,opt")
    add("--time", action="store_true", help="print each stage's time, in place of its text")
    add("--dump-dir", metavar="DIR", help="write a file for each stage, and list them")
    add("--html", metavar="OUT", help="write a page with the source and the stages side by side")

    compile_.add_argument("-o", "--output", metavar="OUT", help="by default, stdout")
    add_ir_options(compile_)
    add_ir_options(pipeline)


def option_flags(overrides: dict[str, Any]) -> list[str]:
    """Return the flags that `option_overrides` would turn into these options."""
    flags = []
    for name, value in overrides.items():
        flags.append(f"--{'' if value else 'no-'}{name.replace('_', '-')}")
        if value and value is not True:
            flags.append(",".join(map(str, value)) if isinstance(value, tuple) else str(value))
    return flags
