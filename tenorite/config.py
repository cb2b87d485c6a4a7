"""The environment variables that configure Tenorite. Each is read when it is needed."""

import os
from typing import NamedTuple


class Variable(NamedTuple):
    name: str

    def get(self) -> str:
        """Return its value, which is empty if it is not set."""
        return os.environ.get(self.name, "")

    def is_on(self) -> bool:
        return self.get() not in ("", "0")

    def set(self, value: str) -> None:
        """Set it for this process and for those that it starts."""
        os.environ[self.name] = value


CACHE_DIR = Variable("TENORITE_CACHE_DIR")
CACHE_MB = Variable("TENORITE_CACHE_MB")
DEVICE = Variable("TENORITE_DEVICE")
DUMP_DIR = Variable("TENORITE_DUMP_DIR")
FULL_TRACEBACK = Variable("TENORITE_FULL_TRACEBACK")
LINEINFO = Variable("TENORITE_LINEINFO")
LLC = Variable("TENORITE_LLC")
SIM_SKIP = Variable("TENORITE_SIM_SKIP")
