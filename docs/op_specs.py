"""Regenerates the table of nvvm ops in ir.md from their specs: `python docs/op_specs.py`."""

import re
from pathlib import Path

from tenorite.dialects import nvvm

PAGE = Path(__file__).with_name("ir.md")


def with_table(page):
    lines = ["| Op | Modifiers | Minimum target | Meaning |", "|---|---|---|---|"]
    for op in nvvm.OPS:
        spec = op.spec
        target = f"{spec.min_arch}, PTX {spec.min_ptx / 10}"
        if spec.min_ptx_from_sm_90:
            target += f"; from sm_90, PTX {spec.min_ptx_from_sm_90 / 10}"
        lines.append(f"| `{spec.name}` | {', '.join(spec.modifiers)} | {target} | {spec.summary} |")
    table = "\n".join(lines)
    return re.sub(r"(?s)(?<=<!-- nvvm ops -->\n).*(?=<!-- end)", lambda _: f"{table}\n", page)


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text("utf-8")), "utf-8")
