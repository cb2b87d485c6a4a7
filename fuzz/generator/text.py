"""Puts generated statements together as the source of a module."""

import ast
import re
from collections.abc import Sequence
from textwrap import indent


def suite(header: str, body: Sequence[str]) -> str:
    """Return a compound statement, with `body` indented under `header`."""
    return f"{header}:\n" + indent("\n".join(body), "    ")


def with_kernel(definitions: str, body: str) -> str:
    """Return a module whose kernel has `body`, and takes the arrays that `body` names."""
    arrays = ", ".join(sorted(set(re.findall(r"\b(?:in|out)_\w+", body))))
    kernel = suite(f"def program({arrays})", ["row = tn.global_idx.x", body])
    imports = ["import math"] * ("math." in definitions + body)
    imports += ["from typing import NamedTuple"] * ("NamedTuple" in definitions)
    if "host_" in definitions:
        imports += "from types import SimpleNamespace as Namespace", "import numpy as np"
    parts = [*imports, "import tenorite as tn", definitions, "@tn.kernel(fma=False)", kernel]
    return ast.unparse(ast.parse("\n".join(parts))) + "\n"
