"""The `mir` dialect: a flat CFG whose types and ops keep Python's meaning."""

from xdsl.ir import Dialect

from tenorite.dialects.mir import arithmetic, arrays, control, slots, threads
from tenorite.dialects.mir.arithmetic import *
from tenorite.dialects.mir.arrays import *
from tenorite.dialects.mir.control import *
from tenorite.dialects.mir.slots import *
from tenorite.dialects.mir.threads import *
from tenorite.dialects.mir.types import *
from tenorite.dialects.structure import ops_of

MIR = Dialect("mir", ops_of(arithmetic, arrays, control, slots, threads), [Array, SlotType])
