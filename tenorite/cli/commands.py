"""The commands that compile: `compile`, `pipeline` and `opt`."""

import json
import re
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from tenorite import pipeline
from tenorite.abi import manifest
from tenorite.cli import files, inputs, remarks
from tenorite.cli.reporting import UsageError, report
from tenorite.cli.showing import Display, PassPrinter, names_in
from tenorite.compiler import reproducer
from tenorite.dialects.text import to_text
from tenorite.errors import CompileError
from tenorite.jit.aot import cubin_of
from tenorite.passes.user.rewrite import Compilation

_SEPARATOR = re.compile(r"^// -----.*$", re.M)
_STAGES = [stage.name for stage in pipeline.STAGES]


def compile(options: Namespace) -> int:
    if options.emit not in (known := [*_STAGES, "cubin"]):
        raise UsageError(f"unknown stage '{options.emit}'; choose from {', '.join(known)}")
    if options.emit == "cubin" and files.is_standard(options.output) and sys.stdout.isatty():
        raise UsageError("a cubin is not text; name a file for it with -o")
    if options.manifest is not None and files.are_same(options.manifest, options.output):
        raise UsageError("the manifest and the code cannot go to one file")
    if options.manifest is not None and options.emit not in ("ptx", "cubin"):
        raise UsageError(f"a manifest describes PTX or a cubin, not the {options.emit} stage")
    _check_diff(options)
    given = inputs.prepare(options)
    # What a user's pass prints must not land in the result.
    with reproducer.reported(given.evidence), redirect_stdout(sys.stderr):
        unit = given.make_unit()
        remaining = [stage.name for stage in pipeline.stages_from(unit.module)]
        too_late = f"{given.file} is at the {remaining[0]} stage"
        if options.emit not in (*remaining, "cubin"):
            raise CompileError(f"{too_late}, which comes after {options.emit}")
        if options.remarks:
            if "opt" not in remaining:
                raise CompileError(f"{too_late}, too late for remarks")
            print(*remarks.remarks(unit) or ["no remarks"], sep="\n", file=sys.stderr)
        entries = None if options.manifest is None else pipeline.manifest_entries(unit)
        unit.after_pass = printer = PassPrinter(Display(sys.stderr, options), options, unit.module)
        stage = next(each for each in pipeline.run(unit) if each.name in (options.emit, "ptx"))
        printer.finish()
        result: str | bytes = unit.dump(options.locations)
    if options.emit == "cubin":
        result = cubin_of(unit.dump(), unit.target, unit.guards)
    if isinstance(result, str) and files.is_standard(options.output):
        Display(sys.stdout, options).code(result, stage.suffix)
    else:
        files.write(options.output, result, unless=given.file)
    if entries is not None:
        code = result.encode() if isinstance(result, str) else result
        described = json.dumps(manifest.describe(entries(), unit.target.name, [code]), indent=2)
        files.write(options.manifest, f"{described}\n", unless=given.file)
    return 0


def _check_diff(options: Namespace) -> None:
    if options.diff and not options.print_after:
        raise UsageError("--diff needs --print-after here; `tenorite pipeline` compares stages")


def show_pipeline(options: Namespace) -> int:
    chosen = names_in(options.stages, "stage", _STAGES)
    given = inputs.prepare(options)
    with reproducer.reported(given.evidence):
        if options.time:
            pipeline.finish(given.make_unit())  # which loads the tools
            _print_times(pipeline.timed(given.make_unit))
        if options.html is not None:
            from tenorite.view import page, trace

            with redirect_stdout(sys.stderr):
                html = page.page(trace.trace(given.make_unit))
            files.write(options.html, html, unless=given.file)
        is_summary = options.time or options.html is not None or options.print_after
        if not is_summary or chosen or options.print_after or options.dump_dir is not None:
            shown = chosen or ([] if is_summary and options.dump_dir is None else _STAGES)
            _show_stages(given, shown, options)
    return 0


def _print_times(seconds: dict[str, float]) -> None:
    total = sum(seconds.values())
    for name, each in (*seconds.items(), ("total", total)):
        print(f"{name:<10}{1e3 * each:9.1f} ms{each / total:6.0%}")


def _show_stages(given: inputs.Input, shown: list[str], options: Namespace) -> None:
    unit, display = given.make_unit(), Display(sys.stdout, options)
    unit.after_pass = printer = PassPrinter(display, options, unit.module)
    before: tuple[pipeline.Stage, str] | None = None
    for stage in (each for each in pipeline.run(unit) if each.name in shown):
        if options.dump_dir is not None:
            path = Path(options.dump_dir, stage.file)
            files.write(str(path), unit.dump(options.locations), unless=given.file)
            print(path)
            continue
        text = unit.dump() if stage.translate else display.text_of(unit.module)
        if display.diffs and before and before[0].suffix == stage.suffix:
            display.section(f"{before[0].name} → {stage.name}", text, stage.suffix, before[1])
        else:
            display.section(stage.name, text, stage.suffix)
        before = stage, text
    printer.finish()


def opt(options: Namespace) -> int:
    _check_diff(options)
    inputs.load_extensions(options)
    known = pipeline.passes()
    names = names_in(options.passes, "pass", known)
    text = files.read_text(options.input)
    parts = _SEPARATOR.split(text) if options.split_input_file else [text]
    outputs, lines = [], 0
    for part in parts:
        evidence = partial(reproducer.Reproducer, part, ".mlir", ["opt", "-p", ",".join(names)])
        try:
            with reproducer.reported(evidence), redirect_stdout(sys.stderr):
                # Blank lines in place of the earlier parts keep line numbers true.
                module = inputs.parse("\n" * lines + part, options.input)
                printer = PassPrinter(Display(sys.stderr, options), options, module)
                for name in names:
                    pipeline.apply(known[name], Compilation(), module)
                    pipeline.verify_own(module, f"the pass '{name}'")
                    printer(known[name], module)
                printer.finish()
                outputs.append(to_text(module, options.locations))
        except CompileError as error:
            report(error, options.color)
        lines += part.count("\n")
    failed, whole = len(outputs) < len(parts), "// -----\n".join(outputs)
    if files.is_standard(options.output):
        Display(sys.stdout, options).code(whole, ".mlir")
    elif not failed:
        files.write(options.output, whole)
    return int(failed)
