"""Finds the PTX version that inline PTX needs. The table is from the PTX ISA's release notes."""

import re

from tenorite.dialects.mir import PTX_COMMENT

BASELINE = 80
"""The version of CUDA 12.0, the oldest supported driver. The table has only what came later."""

_FP8 = r"\.(e4m3|e5m2)"

_INTRODUCED = {
    81: (
        r"\b(st|red)\.async\b",
        r"\bmultimem\.",
        r"\bfma\S*\.oob\b",
        rf"\bcvt(?!\S*{_FP8})\S*\.satfinite\b",
        r"\b(atom|red)\.\S*\bv[248]\b",
        r"\bsured\.\S*\b(min|max)\S*\.[su]64\b",
        r"%aggr_smem_size\b",
    ),
    82: (
        r"\.mmio\b",
        r"\blop3\.(or|and)\b",
        r"\.acc::f32\b",
        r"\bwgmma\.mma_async\.sp\b",
    ),
    83: (
        r"\.b128\b",
        r"\.param::(entry|func)\b",
        r"\btensormap(\.|::)",
        r'"used_bytes_mask\b',
    ),
    84: (
        r"\b(ld|st|atom)(?=\S*\.sys\b)\S*\.b128\b",
        r"\bwgmma\S*\.(u8\.s8|s8\.u8)\b",
        rf"(?<![\w.])mma\S*{_FP8}",
    ),
    85: (r"\.sp::ordered_metadata\b",),
    86: (
        r"\bcp\.async\.bulk\S*\.shared::cta\.global\b",
        r"\bfence(?!\S*\.(mbarrier_init|tensormap)\b)\.(\S*\.)?(acquire|release)\b",
        r"\.sync_restrict\b",
        r"\bmbarrier\.(arrive|test_wait|try_wait)\S*\.relaxed\b",
    ),
    87: (
        rf"(?<![\w.])mma(?!\.sp)\S*\.(m16n8k16\S*|f16){_FP8}",
        r"\bcvt\.rs\b",
        r"\b(st|red)\.async\S*\.(mmio|release|global)\b",
        r"\btensormap\.replace\S*\.elemtype[^;]*,\s*1[345]\s*$",
        r"\.(kind::mxf4nvf4|scale_vec::4X)\b",
    ),
    88: (
        r"\b(min|max)\S*\.f32\s([^,]*,){3}",
        r"\b(ld|st)\.\S*\b(v8\.[bsuf]32|v4\.[bsuf]64)\b",
        r"\btcgen05\.(ld\.red|mma\S*\.block(16|32))\b",
    ),
    90: (r'"(enable_smem_spilling|frequency)\b',),
}
"""Patterns of statements, by the version that introduced them.

A feature that came with its only targets is left out, since the target brings that version.
"""


def needed_by(template: str, sm: int) -> int:
    """Return the oldest version, times ten, that has every instruction of the template."""
    statements = PTX_COMMENT.sub(" ", template).split(";")
    versions = [
        version
        for version, patterns in _INTRODUCED.items()
        if any(re.search(pattern, statement) for pattern in patterns for statement in statements)
    ]
    if sm == 89 and any(re.search(rf"\bcvt\S*{_FP8}", statement) for statement in statements):
        versions.append(81)  # sm_90 had these conversions first
    return max(versions, default=BASELINE)
