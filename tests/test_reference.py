"""The language reference's code blocks run, and its limits are the compiler's."""

import re
from pathlib import Path

import pytest

import tenorite as tn
from tenorite import abi
from tenorite.frontend import folding, loops, program, tables, values
from tenorite.frontend.intrinsics import iterables
from tenorite.lang import hosts
from tenorite.passes import inline, recursion

PAGE = (Path(__file__).parent.parent / "docs/language.md").read_text("utf-8")
IMPORTS, *BLOCKS = re.findall(r"```python\n(.*?)```", PAGE, re.S)


@pytest.mark.parametrize("block", BLOCKS, ids=lambda text: re.search(r"kernel\ndef (\w+)", text)[1])
def test_block(device, block):
    assert "assert " in block
    tn.from_source(IMPORTS + block)


def test_the_stated_limits():
    table = PAGE.partition("## Limits")[2]
    stated = [int(each.replace(",", "")) for each in re.findall(r"\| ([\d,]+) \|", table)]
    assert stated == [
        program.MAX_CALL_DEPTH,
        recursion.MAX_DEPTH,
        program.MAX_HELPERS,
        hosts.MAX_NESTING,
        loops.MAX_UNROLLED,
        inline.MAX_OPS,
        folding.MAX_BITS,
        values.MAX_TUPLE,
        abi.MAX_LOCAL,
        tables.MAX_BYTES,
        iterables.MOST_SORTED,
        abi.MAX_VALUES,
    ]
