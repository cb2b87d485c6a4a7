"""`TENORITE_DUMP_DIR`: the stages of every kernel that a program compiles."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from tenorite import config
from tenorite.errors import DriverError
from tenorite.ir.symbols import SymbolNames


def are_wanted() -> bool:
    return bool(config.DUMP_DIR.get())


class Dump:
    """A new folder, for one compile."""

    def __init__(self, kernel: str) -> None:
        name = SymbolNames().fresh(kernel)[:100]
        with _writing():
            (root := Path(config.DUMP_DIR.get())).mkdir(parents=True, exist_ok=True)
            for number in count(1):
                with suppress(FileExistsError):
                    (folder := root / f"{name}.{number}").mkdir()
                    self._folder = folder
                    return

    def write(self, file: str, text: str) -> None:
        with _writing():
            (self._folder / file).write_text(text, encoding="utf-8", newline="\n")


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DriverError(f"cannot write to {config.DUMP_DIR.name}: {error}") from None
