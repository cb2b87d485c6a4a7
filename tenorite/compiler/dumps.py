"""Writes the stages of every kernel that a program compiles to `TENORITE_DUMP_DIR`."""

from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path

from tenorite import config
from tenorite.errors import DriverError
from tenorite.ir.symbols import SymbolNames


def are_wanted() -> bool:
    return bool(config.DUMP_DIR.get())


class Dump:
    """A new, numbered folder for the stages of one compile."""

    def __init__(self, kernel: str) -> None:
        self._name = SymbolNames().fresh(kernel)[:100]

    @cached_property
    def _folder(self) -> Path:
        for number in count(1):
            with suppress(FileExistsError):
                (folder := Path(config.DUMP_DIR.get(), f"{self._name}.{number}")).mkdir()
                break
        return folder

    def write(self, file: str, text: str) -> None:
        try:
            Path(config.DUMP_DIR.get()).mkdir(parents=True, exist_ok=True)
            (self._folder / file).write_text(text, encoding="utf-8", newline="\n")
        except OSError as error:
            raise DriverError(f"cannot write to {config.DUMP_DIR.name}: {error}") from None
