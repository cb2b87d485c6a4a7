"""What each command does."""

import re
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from xdsl.context import Context

from tenorite import pipeline
from tenorite.cli import caching, files, inputs, remarks, running, timing
from tenorite.dialects.syntax import to_text
from tenorite.errors import CompileError, TenoriteError
from tenorite.passes.verify import verify

_SEPARATOR = re.compile(r"^// -----.*$", re.M)


class UsageError(Exception):
    """The command line is wrong in a way that its parser cannot see."""


def report(error: TenoriteError) -> None:
    print(
        f"{type(error).__name__}: {error}",
        *getattr(error, "__notes__", ()),
        sep="\n",
        file=sys.stderr,
    )


def _choose(what: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise UsageError(f"unknown {what} '{name}'; choose from {', '.join(known)}")


def _compile(options: Namespace) -> int:
    _choose("stage", options.emit, [stage.name for stage in pipeline.STAGES])
    file, unit = inputs.load(options)
    remaining = [stage.name for stage in pipeline.stages_from(unit.module)]
    if options.emit not in remaining:
        raise CompileError(
            f"{file} is at the {remaining[0]} stage, which comes after {options.emit}"
        )
    if options.remarks:
        if "opt" not in remaining:
            raise CompileError(f"{file} is at the {remaining[0]} stage, too late for remarks")
        print(*remarks.remarks(unit) or ["no remarks"], sep="\n", file=sys.stderr)
    next(stage for stage in pipeline.run(unit) if stage.name == options.emit)
    files.write(options.output, unit.dump(options.locations), unless=file)
    return 0


def _pipeline(options: Namespace) -> int:
    file, make_unit = inputs.prepare(options)
    if options.time:
        print(timing.table(make_unit))
        if options.dump_dir is None:
            return 0
    unit = make_unit()
    for stage in pipeline.run(unit):
        text = unit.dump(options.locations)
        if options.dump_dir is None:
            print(f"// ===== {stage.name} =====\n{text}")
        else:
            path = Path(
                options.dump_dir, f"{pipeline.STAGES.index(stage)}-{stage.name}{stage.suffix}"
            )
            files.write(str(path), text, unless=file)
            print(path)
    return 0


def _opt(options: Namespace) -> int:
    names = [name.strip() for name in options.passes.split(",") if name.strip()]
    for name in names:
        _choose("pass", name, list(pipeline.PASSES))
    text = files.read_text(options.input)
    parts = _SEPARATOR.split(text) if options.split_input_file else [text]
    outputs, lines = [], 0
    for part in parts:
        try:
            # Blank lines in place of the earlier parts keep line numbers true.
            module = inputs.parse("\n" * lines + part, options.input)
            for name in names:
                pipeline.PASSES[name]().apply(Context(), module)
                verify(module)
            outputs.append(to_text(module, options.locations))
        except CompileError as error:
            report(error)
        lines += part.count("\n")
    failed = len(outputs) < len(parts)
    if not (failed and options.output):
        files.write(options.output, "// -----\n".join(outputs))
    return int(failed)


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    "compile": _compile,
    "pipeline": _pipeline,
    "opt": _opt,
    "run": running.run,
    "cache": caching.run,
}
