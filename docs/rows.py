"""Rewrites the table of nvvm ops in ir.md from their rows: `python docs/rows.py`."""

import re
from pathlib import Path

from tenorite.dialects import nvvm

PAGE = Path(__file__).with_name("ir.md")


def with_table(page):
    lines = ["| Op | Modifiers | Least target | Meaning |", "|---|---|---|---|"]
    for op in nvvm.OPS:
        row = op.spec
        target = f"{row.min_arch}, PTX {row.min_ptx / 10}"
        if row.min_ptx_from_sm_90:
            target += f"; from sm_90, PTX {row.min_ptx_from_sm_90 / 10}"
        lines.append(f"| `{row.name}` | {', '.join(row.modifiers)} | {target} | {row.summary} |")
    table = "\n".join(lines)
    return re.sub(r"(?s)(?<=<!-- nvvm rows -->\n).*(?=<!-- end)", lambda _: f"{table}\n", page)


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text("utf-8")), "utf-8")
