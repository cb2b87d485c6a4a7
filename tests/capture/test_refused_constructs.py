"""Invalid inline PTX and unsupported Python are compile errors at their own lines."""

import numpy as np
import pytest
from harness import kernel_from

import tenorite as tn

PRELUDE = """\
import ctypes
FOREIGN = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(abs)
def numbers():
    yield 1
"""


@pytest.mark.parametrize(
    ("body", "word"),
    [
        ("tn.asm('mov.f32 %0, %2;', tn.f32, a[0])", "%2"),
        ("tn.asm('{ mov.f32 %0, %1;', tn.f32, a[0])", "brace"),
        ("tn.asm('} mov.f32 %0, %1; {', tn.f32, a[0])", "brace"),
        ("tn.asm('mov.f32 %0, %1; // é', tn.f32, a[0])", "ASCII"),
        ("tn.asm('mov.b32 %0, %1;', tn.u32, tn.u8(n))", "8"),
        ("tn.asm('mov.b32 %0, 1;', tn.i8)", "8"),
        ("tn.asm(n, None)", ""),
        ("v = {n: 2}", "dict"),
        ("v = {k: n for k in range(2)}", "dict"),
        ("v = {n, 2}", "set"),
        ("v = str(n)", "str"),
        ("v = 'ab'[n]", "str"),
        ("v = 'a' if n else 'b'", "run"),
        ("try: a[n] = 1\nexcept IndexError: pass", "try"),
        ("yield n", "yield"),
        ("for k in numbers(): a[k] = 1", "yield"),
        ("v = np.zeros(3)", "tn.local"),
        ("a[0] = FOREIGN(n)", ""),
    ],
)
def test_refused_at_its_line(body, word):
    kernel = kernel_from(["a", "n"], body, PRELUDE)
    with pytest.raises(tn.CompileError) as caught:
        tn.compile(kernel, (np.zeros(2, tn.f32), 1))
    error = caught.value
    assert word in error.message + error.hint
    assert (error.location, *error.calls)[-1].excerpt()[0].strip() == body.splitlines()[0]
