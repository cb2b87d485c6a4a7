"""Writes the file that reproduces a crash in compiling some kernels, and reads it back."""

import base64
import pickle
import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress

from tenorite.capture import source
from tenorite.codegen.nvptx import backends
from tenorite.compiler import driver
from tenorite.compiler.driver import CompileRequest
from tenorite.compiler.reproducer import Reproducer, reported
from tenorite.jit import pickling
from tenorite.jit.kernel import Kernel
from tenorite.runtime.cuda.device import Gpu
from tenorite.runtime.devices import SIMULATOR
from tenorite.runtime.interface import Device

REQUESTS = "tenorite_requests"
"""The global of a Python reproducer that the command line compiles, in place of its kernels."""


def reporting_crashes(request: CompileRequest, device: Device) -> AbstractContextManager[None]:
    """Turn a fault in compiling a request for a device into a `CompilerCrash` with a reproducer."""

    def evidence() -> Reproducer:
        if not isinstance(device, Gpu):
            return of_requests([request], simulated=True)
        return of_requests([request], driver.flags_for(device.target.name, backends.backend()))

    return reported(evidence)


def of_requests(
    requests: Sequence[CompileRequest], options: Sequence[str] = (), simulated: bool = False
) -> Reproducer:
    """The `mir` stage, if the compiler gets that far. It needs none of the user's files."""

    from tenorite.dialects.text import to_text

    if not simulated:
        with suppress(Exception):  # the frontend has crashed, so the kernels are pickled
            return Reproducer(to_text(driver.to_mir(requests)[0]), ".mlir", ["compile", *options])
    kernels = [(Kernel(function, chosen), given) for function, given, chosen in requests]
    with pickling.users_modules_whole():
        packed = base64.b64encode(pickling.dumps((kernels, simulated))).decode()
    lines = [
        *(f"# {each.__qualname__}{given.types}" for each, given, _ in requests),
        *(f"#     {line}" for each in requests for line in _lines(source.lines_of(each[0]), each)),
        "from tenorite.jit.reproducers import restore",
        f'{REQUESTS} = restore("""',
        *textwrap.wrap(packed, 96),
        '""")',
    ]
    return Reproducer("\n".join(lines), ".py", ["compile", *options])


def _lines(lines: Sequence[str], request: CompileRequest) -> list[str]:
    code = request[0].__code__
    last = max(line or 0 for _, _, line in code.co_lines())
    return "".join(lines[code.co_firstlineno - 1 : last]).splitlines()


def restore(packed: str) -> list[CompileRequest]:

    kernels, simulated = pickle.loads(base64.b64decode(packed))
    requests = [(each._function, given, each._options) for each, given in kernels]
    for each in requests if simulated else ():
        with reporting_crashes(each, SIMULATOR):
            SIMULATOR.build(*each, None)
    return requests
