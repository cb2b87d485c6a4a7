"""Turns Python's names into symbols that LLVM and ptxas accept."""

import re
from collections.abc import Iterable

# ptxas takes these for keywords, and names with two underscores belong to the toolchain.
_RESERVED = re.compile(r"_|A7|WARP_SZ|function_name|inlined_at|vprintf|__.*|\d.*")


def is_ptx_name(symbol: str) -> bool:
    """Whether the symbol is an identifier that LLVM and PTX take without quoting."""
    return re.fullmatch(r"[A-Za-z_]\w*", symbol, re.ASCII) is not None


class SymbolNames:
    """Hands out symbols that are unique in one module."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def fresh(self, name: str) -> str:
        stem = re.sub(r"\W", lambda char: f"_u{ord(char[0]):04x}", name, flags=re.ASCII)
        symbol = stem = f"tn_{stem}" if not stem or _RESERVED.fullmatch(stem) else stem
        if re.search(r"_param_\d+$", stem):  # the back end gives such names to kernel parameters
            symbol = stem = f"{stem}_"
        while symbol in self._uses:
            symbol = f"{stem}_{self._uses[stem]}{'_' * stem.endswith('_param')}"
            self._uses[stem] += 1
        self._uses[symbol] = 1
        return symbol
