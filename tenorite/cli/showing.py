"""Prints stages and passes for a person: under titles, in colour, and as differences."""

import difflib
from argparse import Namespace
from collections.abc import Collection, Iterator
from typing import TextIO

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenorite import pipeline
from tenorite.cli.reporting import UsageError, has_colour, styled
from tenorite.dialects.text import Snapshots, to_text

_DIFF_STYLES = {"+": "32", "-": "31", "@": "36"}


def names_in(text: str, what: str, known: Collection[str]) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    for name in (name for name in names if name not in known):
        raise UsageError(f"unknown {what} '{name}'; choose from {', '.join(known)}")
    return names


class Display:
    def __init__(self, stream: TextIO, options: Namespace) -> None:
        self._stream, self._colour = stream, has_colour(stream, options.color)
        self._locations, self._snapshots = options.locations, Snapshots()
        self.diffs: bool = options.diff

    def text_of(self, module: ModuleOp) -> str:
        return self._snapshots.of(module) if self.diffs else to_text(module, self._locations)

    def title(self, text: str) -> None:
        print(styled(f"// ===== {text} =====", "1", self._colour), file=self._stream)

    def code(self, text: str, suffix: str) -> None:
        if self._colour:
            from tenorite.view import highlighting

            text = highlighting.for_terminal(text, suffix)
        self._stream.write(text)

    def difference(self, old: str, new: str) -> None:
        for line in [*_hunks(old, new)] or ["// no change"]:
            style = _DIFF_STYLES.get(line[:1], "")
            print(styled(line, style, self._colour and bool(style)), file=self._stream)

    def section(self, title: str, text: str, suffix: str, earlier: str | None = None) -> None:
        self.title(title)
        if earlier is None:
            self.code(text, suffix)
        else:
            self.difference(earlier, text)
        print(file=self._stream, flush=True)


def _hunks(old: str, new: str) -> Iterator[str]:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="")
    return (line for at, line in enumerate(lines) if at > 1)  # the first two name files


class PassPrinter:
    """For `--print-after`. It is called after every pass."""

    def __init__(self, display: Display, options: Namespace, module: ModuleOp) -> None:
        self._display = display
        self._wanted = names_in(",".join(options.print_after), "pass", [*pipeline.passes(), "all"])
        self._before = display.text_of(module) if display.diffs and self._wanted else None
        self._seen = {"all"}

    def __call__(self, pass_: ModulePass, module: ModuleOp) -> None:
        self._seen.add(pass_.name)
        is_wanted = pass_.name in self._wanted or "all" in self._wanted
        if is_wanted or self._before is not None:
            text = self._display.text_of(module)
            if is_wanted:
                self._display.section(f"after {pass_.name}", text, ".mlir", self._before)
            self._before = self._before and text

    def finish(self) -> None:
        for name in (name for name in self._wanted if name not in self._seen):
            self._display.title(f"{name} did not run")
