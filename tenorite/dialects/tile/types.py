"""The types of the `tile` dialect."""

import math
import re
from functools import cache
from string import ascii_lowercase
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tenorite.dialects import mir
from tenorite.dialects.tile.layouts import (
    LANE_BITS,
    Bits,
    Layout,
    Shape,
    Swizzle,
    all_bits,
    axis_bits,
    log2,
)
from tenorite.types.core import SIZED, Scalar

MAX_ELEMENTS = 1 << 24
"""No type has more elements. The hardware's limits are far lower, and have errors of their own."""
MAX_STAGES = 16


class Tile(NamedTuple):
    """What the type of a tile says. Until the sizes are known, each of them is 0."""

    shape: Shape
    element: Scalar
    layout: Layout | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_bounded(self) -> bool:
        return 0 not in self.shape

    def __str__(self) -> str:
        return f"{self.element}[{', '.join(str(size or ':') for size in self.shape)}]"


@irdl_attr_definition
class TileType(Data[Tile], mir.LevelType):
    """A small array that the threads of a block hold together.

    With sizes of `?`, it has NumPy's meaning. Otherwise each size is a power of two, and the ops
    that need to know are told how many elements count. A layout may follow: for each bit of a
    register's, a lane's and a warp's number, the step that it makes. `a8` is 8 elements along the
    first axis and `b1` one along the second. `0` marks threads that hold the same elements.
    """

    name = "tile.value"
    is_plain_value = True

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Tile:
        with parser.in_angle_brackets():
            shape, element = _parse_shape(parser, may_be_unknown=True)
            if not parser.parse_optional_punctuation(","):
                return Tile(shape, element)
            groups = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, lambda: _parse_bits(parser, shape)
            )
        if len(groups) != 3 or len(groups[1]) != LANE_BITS or len(groups[2]) > 5 or 0 in groups[0]:
            parser.raise_error(
                "a layout lists registers, five bits of lanes and up to five of warps"
            )
        if 0 in shape or sorted(filter(None, sum(groups, ()))) != [*all_bits(shape)]:
            parser.raise_error("a layout must have each step of its tile once")
        return Tile(shape, element, Layout(*groups))

    def print_parameter(self, printer: Printer) -> None:
        shape, element, layout = self.data
        groups = (f"[{', '.join(_step(shape, bit) for bit in bits)}]" for bits in layout or ())
        printer.print_string(f"<{', '.join([_shape_text(shape, element), *groups])}>")

    def describe(self) -> str:
        return f"a tile {self.data}"


class Buffer(NamedTuple):
    """What the type of a buffer says."""

    shape: Shape
    element: Scalar
    dense_axis: int
    stages: int = 1

    @property
    def swizzle(self) -> Swizzle:
        return Swizzle(self.shape, self.dense_axis, self.element.size)

    @property
    def nbytes(self) -> int:
        return self.stages * self.swizzle.size * self.element.size


@irdl_attr_definition
class BufferType(Data[Buffer], mir.LevelType):
    """Swizzled shared memory for a tile: its shape, its dense axis, and how many stages it has."""

    name = "tile.buffer"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Buffer:
        with parser.in_angle_brackets():
            shape, element = _parse_shape(parser, may_be_unknown=False)
            parser.parse_punctuation(",")
            parser.parse_keyword("dense")
            axis, stages = parser.parse_integer(allow_negative=False), 1
            if parser.parse_optional_punctuation(","):
                parser.parse_keyword("stages")
                stages = parser.parse_integer()
        if axis >= len(shape) or not 1 <= stages <= MAX_STAGES:
            parser.raise_error(f"a buffer has one of its axes dense, and 1 to {MAX_STAGES} stages")
        return Buffer(shape, element, axis, stages)

    def print_parameter(self, printer: Printer) -> None:
        shape, element, axis, stages = self.data
        suffix = f", stages {stages}" * (stages > 1)
        printer.print_string(f"<{_shape_text(shape, element)}, dense {axis}{suffix}>")


@irdl_attr_definition
class RingType(Data[int], mir.LevelType):
    """The mbarriers and counters of a queue of stages that TMA fills, and the queue's length."""

    name = "tile.ring"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            if not 1 <= (stages := parser.parse_integer()) <= MAX_STAGES:
                parser.raise_error(f"a ring has 1 to {MAX_STAGES} stages")
        return stages

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def _parse_shape(parser: AttrParser, may_be_unknown: bool) -> tuple[Shape, Scalar]:
    sizes, element = parser.parse_ranked_shape()
    is_unknown = may_be_unknown and set(sizes) == {DYNAMIC_INDEX}
    if not (is_unknown or (sizes and all(size > 0 and size.bit_count() == 1 for size in sizes))):
        parser.raise_error("a tile has sizes that are all powers of two, or all `?`")
    if len(sizes) > len(ascii_lowercase) or (not is_unknown and math.prod(sizes) > MAX_ELEMENTS):
        parser.raise_error(f"a tile has at most {MAX_ELEMENTS} elements")
    scalars = {mir.encode(scalar): scalar for scalar in SIZED}
    if element not in scalars:
        parser.raise_error(f"a tile cannot hold {element}")
    return tuple(0 if is_unknown else size for size in sizes), scalars[element]


def _parse_bits(parser: AttrParser, shape: Shape) -> Bits:
    def parse_bit() -> int:
        if parser.parse_optional_integer(allow_boolean=False) == 0:
            return 0
        step = re.fullmatch(r"([a-z])([0-9]{1,9})", parser.parse_identifier())
        if not step or (axis := ascii_lowercase.index(step[1])) >= len(shape):
            parser.raise_error("expected 0, or an axis's letter and a step, as in b8")
        if (distance := int(step[2])).bit_count() != 1 or distance >= shape[axis]:
            parser.raise_error(f"this tile has no step {step[0]}")
        return axis_bits(shape, axis)[log2(distance)]

    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_bit))


def _shape_text(shape: Shape, element: Scalar) -> str:
    return "".join(f"{size or '?'}x" for size in shape) + str(mir.encode(element))


def _step(shape: Shape, bit: int) -> str:
    for axis, letter in enumerate(ascii_lowercase[: len(shape)]):
        if bit in (bits := axis_bits(shape, axis)):
            return f"{letter}{1 << bits.index(bit)}"
    return "0"


@cache
def tile_type(shape: Shape, element: Scalar, layout: Layout | None = None) -> TileType:
    return TileType(Tile(shape, element, layout))


def unbounded_type(rank: int, element: Scalar) -> TileType:
    return tile_type((0,) * rank, element)


def is_tile(value: SSAValue) -> bool:
    return isinstance(value.type, TileType)


def tile_of(value: SSAValue) -> Tile:
    ty: Attribute = value.type
    if not isinstance(ty, TileType):
        raise VerifyException(f"expected a tile, not {ty}")
    return ty.data


def layout_of(value: SSAValue) -> Layout:
    """Return the layout of a tile that has been given one."""
    layout = tile_of(value).layout
    assert layout is not None
    return layout


def buffer_of(value: SSAValue) -> Buffer:
    ty: Attribute = value.type
    if not isinstance(ty, BufferType):
        raise VerifyException(f"expected a buffer, not {ty}")
    return ty.data


def contents_of(value: SSAValue) -> Tile:
    """Return what a tile, or one stage of a buffer, holds."""
    if isinstance(value.type, BufferType):
        return Tile(value.type.data.shape, value.type.data.element)
    return tile_of(value)
