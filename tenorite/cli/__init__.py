"""The `tenorite` command. It exits with 0; 1 for an error in the input; 2 for wrong usage."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

import tenorite
from tenorite.codegen.targets import DEFAULT_ARCH, TARGETS
from tenorite.errors import TenoriteError
from tenorite.simulator.checks import Checks


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tenorite", description="Compile Python functions to GPU kernels."
    )
    parser.add_argument("--version", action="version", version=f"tenorite {tenorite.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.add_argument(
            "--no-locations",
            dest="locations",
            action="store_false",
            help="print IR without loc(...)",
        )
        return sub

    compile_ = command("compile", "Print a kernel's PTX, or another stage.")
    pipeline = command("pipeline", "Print every stage, under its name.")
    for sub in (compile_, pipeline):
        sub.add_argument(
            "input",
            metavar="FILE[:KERNEL]",
            help="a Python file, or the .mlir of a stage (- reads one from stdin); "
            "with no KERNEL, every kernel in it",
        )
        sub.add_argument(
            "--args", help='argument types, such as "f32[:], f32[:, ::1], int, BLOCK=128"'
        )
        sub.add_argument("--arch", help=f"one of {', '.join(TARGETS)}; by default {DEFAULT_ARCH}")
        sub.add_argument(
            "--llc", metavar="PATH", help="make PTX with this llc; by default $TENORITE_LLC, if set"
        )
    compile_.add_argument(
        "--emit",
        metavar="STAGE",
        default="ptx",
        help="mir, mem2reg, opt, llvm, llvm-ir, llvm-opt, or ptx (the default)",
    )
    compile_.add_argument(
        "--remarks",
        action="store_true",
        help="on stderr, by line: checks that remain in loops, f64 arithmetic and local memory",
    )
    pipeline.add_argument(
        "--time", action="store_true", help="print each stage's time, in place of its text"
    )
    pipeline.add_argument(
        "--dump-dir", metavar="DIR", help="write a file for each stage, and list them"
    )

    opt = command("opt", "Verify a .mlir file, run passes on it, and print it.")
    opt.add_argument("input", metavar="FILE.mlir", nargs="?", default="-", help="by default, stdin")
    opt.add_argument("-p", "--passes", default="", help="such as mem2reg,inline,insert-polls,lower")
    opt.add_argument(
        "--split-input-file",
        action="store_true",
        help="treat the parts between `// -----` lines apart",
    )
    for sub in (compile_, opt):
        sub.add_argument("-o", "--output", metavar="OUT", help="by default, stdout")

    summary = "Show the disk cache, or clear it."
    cache = commands.add_parser("cache", help=summary, description=summary, allow_abbrev=False)
    cache.add_argument(
        "action", nargs="?", choices=["show", "clear"], default="show", help="by default, show"
    )
    cache.add_argument("--tuning", action="store_true", help="clear the results of tuning too")

    summary = "Run a Python script, on the device of your choice. Other arguments go to it."
    run = commands.add_parser("run", help=summary, description=summary, allow_abbrev=False)
    run.add_argument("input", metavar="FILE")
    run.add_argument("--device", help="sim, gpu or gpu:N; by default the GPU, if there is one")
    run.add_argument(
        "--skip",
        metavar="CHECK",
        action="append",
        choices=Checks._fields,
        default=[],
        help=f"switch off one of the simulator's checks: {', '.join(Checks._fields)}",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, rest = parser.parse_known_args(argv)
    if rest and options.command != "run":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.arguments = rest[1:] if rest[:1] == ["--"] else rest
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # Only now, so that --help need not wait for the compiler.
    from tenorite.cli import commands

    try:
        status = commands.COMMANDS[options.command](options)
        sys.stdout.flush()
        return status
    except commands.UsageError as error:
        parser.error(str(error))
    except TenoriteError as error:
        commands.report(error)
        return 1
    except BrokenPipeError:
        # The reader has seen enough. Without this, the flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
