"""Functions, branches, run-time checks and printing."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Attribute, BlockArgument, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, traits_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from tenorite import abi
from tenorite.abi.assumptions import Assumption, assumption_from_fields
from tenorite.abi.device_functions import CType, c_signature, default_grouping
from tenorite.abi.messages import Message, kind_letter
from tenorite.abi.parameters import buffer_from_fields, item_from_fields
from tenorite.dialects.mir.lists import LIST
from tenorite.dialects.mir.shadows import (
    DIFFERENTIATE,
    OMITS_RULES,
    SHADOW_ATTRIBUTES,
    SINGLE_AXES,
    shadow_indices,
    verify_shadows,
)
from tenorite.dialects.mir.types import (
    BOOL,
    Array,
    SlotType,
    decode,
    element_of,
    require_number,
    require_value_type,
)
from tenorite.errors import LaunchError
from tenorite.ir import function_ops
from tenorite.ir.builder import UNIT, attribute, python_value
from tenorite.ir.constraints import require
from tenorite.ir.effects import MayFail, SideEffect
from tenorite.ir.folding import Asserts
from tenorite.ir.locations import error_at
from tenorite.ir.operation import BaseOp
from tenorite.types.core import ArrayHints, ArrayType, Geometry, Scalar, Specialisation
from tenorite.types.options import TILE_ONLY_OPTIONS, Options, TileOptions, block_shape

KERNEL = "kernel"
"""Marks a function that is an entry point."""
VISIBLE = "visible"
"""Marks a device function that CUDA C++ can call. It may have a kernel's options and hints."""
GROUPING = "grouping"
"""On a `visible` function: which parameters and results form C structs, as in `_, {_, _} -> _`."""
NO_INLINE = "no_inline"
"""Marks a function that is not inlined.

It takes numbers, returns at most one, and has no `assert`, `print` or `grid_counter`.
"""
SMALL_GRID = "small_grid"
"""Marks a kernel whose launch has fewer than 2^31 threads along each axis."""
LIKELY = "likely"
"""Marks a `cond_br` that is a guard, whose condition nearly always holds."""
FALLBACK = "fallback"
"""Marks an `assert` or `wrap_index` in the slow path, which runs only when a guard has failed."""
NARROW = "narrow"
"""Marks an access or `in_bounds` whose indices, and the offset that they make, fit 32 bits."""
BUFFER = "tenorite.buffer"
"""On a kernel's last parameters, which the launch supplies: a name, and the pass's data as JSON."""

NO_WRAP = "no_wrap"
"""Marks an `add`, `sub`, `mul` or `advance` whose exact result fits its type."""
UNROLL = "unroll"
"""Marks a `cond_br` that is the latch of a loop with a constant count, for LLVM to unroll fully."""
ALIGNED = "aligned"
"""Marks an access to a vector that is dense, and aligned to its size or to 16 bytes."""

TILE = "tile"
"""Marks a tile kernel. Once `tile-lower` has written its thread code, the value is "lowered"."""
EXAMPLE = "tenorite.example"
"""On an array parameter of a tile kernel: the sizes and the strides of one launch's array."""
ASSUMES = "tenorite.assumes"
"""On a tile kernel: the kind, the arguments and the answer of each assumption about its arrays."""
BANDS = "bands"
"""On a kernel: its blocks run in bands, across which this axis of the grid, "x" or "y", goes."""
FAILS_TOGETHER = "fails_together"
"""Marks a kernel whose checks all threads of a block make alike, so none waits for a failed one."""
HAS_PRODUCER = "has_producer"
"""Marks a lowered tile kernel whose block ends with warps that only start copies."""

_LOWERED = attribute("lowered")
_TILE_MARKS = TILE, ASSUMES, BANDS, FAILS_TOGETHER, HAS_PRODUCER
_DERIVATIVE_MARKS = DIFFERENTIATE, SINGLE_AXES, OMITS_RULES
_MARKS = KERNEL, VISIBLE, GROUPING, NO_INLINE, SMALL_GRID, *_DERIVATIVE_MARKS, *_TILE_MARKS
"""The attributes of a function that are not options."""
_KERNEL_OPTIONS = "block", "max_registers"


@irdl_op_definition
class FuncOp(function_ops.Function):
    """Defines a device function or, with the `kernel` attribute, an entry point.

    Without a body, it is a declaration. A kernel's options, such as `block`, are attributes too.
    Its array parameters may have the hints `aligned`, `small`, `distinct` and `disjoint`.
    With the `visible` attribute, it is a device function that CUDA C++ can call.
    A kernel with the `tile` attribute runs once for each block, until `tile-lower` has run.
    """

    name = "mir.func"

    @property
    def is_kernel(self) -> bool:
        return KERNEL in self.attributes

    @property
    def is_visible(self) -> bool:
        return VISIBLE in self.attributes

    @property
    def is_root(self) -> bool:
        """Whether it is called from outside the module: by a launch, or by CUDA C++."""
        return KERNEL in self.attributes or VISIBLE in self.attributes

    @property
    def is_tile_kernel(self) -> bool:
        """Whether it was written as a tile kernel, even if it has been lowered since."""
        return TILE in self.attributes

    @property
    def has_tiles(self) -> bool:
        """Whether it is a tile kernel that has not yet been lowered to thread code."""
        return self.attributes.get(TILE, _LOWERED) != _LOWERED

    def mark_tiles_lowered(self) -> None:
        self.attributes[TILE] = _LOWERED

    @property
    def is_inlined(self) -> bool:
        return not (self.is_root or NO_INLINE in self.attributes or self.body.first_block is None)

    @property
    def bands(self) -> str | None:
        axis = python_value(self.attributes[BANDS]) if BANDS in self.attributes else None
        require(axis in (None, "x", "y"), f'{BANDS} is "x" or "y"')
        return axis  # type: ignore[return-value]

    @property
    def has_small_grid(self) -> bool:
        return SMALL_GRID in self.attributes

    def remove_hint(self, name: str) -> None:
        """Remove a hint from every parameter."""
        parameters = self.parameter_attributes()
        for attributes in parameters:
            attributes.pop(name, None)
        self.set_parameter_attributes(parameters)

    def make_kernel(self, options: Options, signature: Specialisation) -> None:
        self.attributes[KERNEL] = UNIT
        if isinstance(options, TileOptions):
            self.attributes[TILE] = UNIT
        if derivative := signature.derivative:
            self.attributes[DIFFERENTIATE] = attribute(derivative.mode)
            if derivative.single_axes:
                self.attributes[SINGLE_AXES] = attribute(derivative.single_axes)
        self._specialise(options, signature)

    @property
    def shadows(self) -> dict[BlockArgument, BlockArgument]:
        """The shadow parameter of each parameter that has one."""
        args = self.entry.args
        return {args[value]: args[shadow] for value, shadow in shadow_indices(self).items()}

    def make_visible(self, options: Options, signature: Specialisation, grouping: str) -> None:
        self.attributes[VISIBLE] = UNIT
        if grouping != self._grouping:
            self.attributes[GROUPING] = attribute(grouping)
        self._specialise(options, signature)

    def set_options(self, options: Options) -> None:
        for name in _KERNEL_OPTIONS if self.is_visible else ():
            if getattr(options, name) is not None:
                message = f"{self.symbol} is a device function, so it has no option {name}"
                raise error_at(self, message, "the kernel that calls it decides that")
        for field in fields(options):
            if (value := getattr(options, field.name)) != field.default:
                self.attributes[field.name] = attribute(value)
            else:
                self.attributes.pop(field.name, None)

    @property
    def _grouping(self) -> str:
        if (grouping := self.attributes.get(GROUPING)) is None:
            return default_grouping(len(self.function_type.inputs), len(self.function_type.outputs))
        if not isinstance(grouping, StringAttr):
            raise VerifyException(f"{GROUPING} must be a string, not {grouping}")
        return grouping.data

    @property
    def c_signature(self) -> tuple[list[CType], CType | None]:
        """The layouts of a `visible` function's C parameters, and of its result if it has one."""
        inputs, outputs = self.function_type.inputs, self.function_type.outputs
        try:
            return c_signature(self._grouping, [*map(decode, inputs)], [*map(decode, outputs)])
        except ValueError as error:
            raise VerifyException(f"bad {GROUPING}: {error}") from None

    def _specialise(self, options: Options, signature: Specialisation) -> None:
        if signature.small_grid:
            self.attributes[SMALL_GRID] = UNIT
        self.set_options(options)
        hints, examples = iter(signature.hints), iter(signature.examples)
        parameters: list[dict[str, Attribute]] = [{} for _ in self.entry.args]
        for arg, attributes in zip(self.entry.args, parameters, strict=True):
            if isinstance(decode(arg.type), ArrayType):
                attributes |= {name: UNIT for name, holds in next(hints)._asdict().items() if holds}
                if (example := next(examples, None)) and self.is_tile_kernel:
                    attributes[EXAMPLE] = attribute(tuple(tuple(map(int, n)) for n in example))
        self.set_parameter_attributes(parameters)

    @property
    def options(self) -> Options:
        names = [name for name in self.attributes if name not in _MARKS]
        options_class = TileOptions if self.is_tile_kernel else Options
        for name in set(names) - {field.name for field in fields(options_class)}:
            raise VerifyException(f"unknown kernel option '{name}'")
        if HAS_PRODUCER in self.attributes:  # its block is no longer that of its tiles
            options_class, names = Options, [n for n in names if n not in TILE_ONLY_OPTIONS]
        values: dict[str, Any] = {name: python_value(self.attributes[name]) for name in names}
        try:
            if "block" in values:
                values["block"] = block_shape(values["block"])
            return options_class(**values)
        except LaunchError as error:
            raise VerifyException(str(error)) from None

    @property
    def hints(self) -> list[ArrayHints]:
        """The hints of each parameter, which are all false for a scalar."""
        for attributes in (parameters := self.parameter_attributes()):
            for name in BUFFER, EXAMPLE, *SHADOW_ATTRIBUTES:
                attributes.pop(name, None)
            if (item := attributes.pop(LIST, None)) is not None:
                try:
                    item_from_fields(python_value(item))
                except ValueError as error:
                    raise VerifyException(f"bad {LIST}: {error}") from None
            for name in attributes:
                require(name in ArrayHints._fields, f"unknown hint '{name}'")
        return [ArrayHints(**dict.fromkeys(attributes, True)) for attributes in parameters]

    @property
    def examples(self) -> list[Geometry | None]:
        """The example of each parameter, or None if it has none."""
        pairs = zip(self.function_type.inputs, self.parameter_attributes(), strict=True)
        return [_example(ty, attrs[EXAMPLE]) if EXAMPLE in attrs else None for ty, attrs in pairs]

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        """What a tile kernel's code relies on about the sizes and strides of its arrays."""
        ranks = [ty.data.rank for ty in self.function_type.inputs if isinstance(ty, Array)]
        return read_assumptions(self.attributes.get(ASSUMES), ranks)

    @property
    def buffers(self) -> tuple[abi.Buffer, ...]:
        """The hidden buffers, which are the last parameters."""
        buffers: list[abi.Buffer] = []
        for ty, attributes in zip(
            self.function_type.inputs, self.parameter_attributes(), strict=True
        ):
            require(
                BUFFER in attributes or not buffers, "hidden buffers must be the last parameters"
            )
            if BUFFER in attributes:
                try:
                    buffers.append(buffer_from_fields(python_value(attributes[BUFFER]), decode(ty)))  # type: ignore[arg-type]
                except ValueError as error:
                    raise VerifyException(f"bad {BUFFER}: {error}") from None
        return tuple(buffers)

    @property
    def own_parameters(self) -> list[tuple[BlockArgument, ArrayHints]]:
        """The parameters that a caller passes, with their hints."""
        parameters = [*zip(self.entry.args, self.hints, strict=True)]
        return parameters[: len(parameters) - len(self.buffers)]

    def verify_(self) -> None:
        super().verify_()
        require(self.body.first_block or not self.is_kernel, "a kernel needs a body")
        signature = self.function_type
        for ty in (
            () if self.is_inlined or self.is_visible else (*signature.inputs, *signature.outputs)
        ):
            require(isinstance(decode(ty), Scalar) or self.is_kernel, f"a call cannot pass {ty}")
        for ty in signature.outputs:
            require_value_type(ty)
        for block in self.body.blocks:
            for ty in block.arg_types:
                # A helper that was made from a region takes the variables that it captures.
                content = ty.content if isinstance(ty, SlotType) and block is self.entry else ty
                require_value_type(content)
        require(self.is_visible or GROUPING not in self.attributes, f"{GROUPING} needs {VISIBLE}")
        self._verify_tile_marks()
        verify_shadows(self, self.is_kernel)
        if self.is_visible:
            self._verify_visible()
            return
        if not self.is_kernel:
            require(self.is_inlined or len(self.function_type.outputs) < 2, "has too many results")
            return
        require(self.options and not self.function_type.outputs.data, "a kernel returns nothing")
        for arg, _ in self.own_parameters:
            leaf = decode(arg.type)
            is_global_array = isinstance(leaf, ArrayType) and leaf.space == "global"
            require(is_global_array or isinstance(leaf, Scalar), f"a kernel cannot take {arg.type}")

    def _verify_tile_marks(self) -> None:
        require(not self.bands or TILE in self.attributes, f"{BANDS} is for tile kernels")
        for name in TILE, FAILS_TOGETHER, HAS_PRODUCER:
            require(self.is_kernel or name not in self.attributes, f"{name} needs {KERNEL}")
        if (mark := self.attributes.get(TILE)) is None:
            require(ASSUMES not in self.attributes, f"{ASSUMES} needs {TILE}")
            require(not any(self.examples), f"{EXAMPLE} needs {TILE}")
            return
        require(mark in (UNIT, _LOWERED), f"{TILE} has no value, or else {_LOWERED}")
        require(self.has_tiles or "block" in self.attributes, "a lowered tile kernel needs a block")
        _ = self.examples, self.assumptions  # each raises if it is malformed

    def _verify_visible(self) -> None:
        require(self.body.first_block, "a visible function needs a body")
        for name in (KERNEL, NO_INLINE, *_KERNEL_OPTIONS):
            require(name not in self.attributes, f"a visible function cannot have '{name}'")
        require(not self.buffers, "a visible function cannot have hidden buffers")
        _ = self.options, self.hints, self.c_signature  # each raises if it is malformed


def _example(ty: Attribute, example: Attribute) -> Geometry:
    match python_value(example):
        case (tuple(shape), tuple(strides)) if isinstance(ty, Array):
            numbers: Any = shape + strides
            if len(shape) == len(strides) == ty.data.rank and {*map(type, numbers)} <= {int}:
                geometry = Geometry(numbers[: len(shape)], numbers[len(shape) :])
                pairs = zip(geometry.shape, ty.data.shape, strict=True)
                if all(size >= 0 and known in (None, size) for size, known in pairs):
                    return geometry
    raise VerifyException(f"bad {EXAMPLE}: expected the sizes and the strides of a {ty}")


def read_assumptions(entries: Attribute | None, ranks: Sequence[int]) -> tuple[Assumption, ...]:
    """Read the value of `tenorite.assumes`, for a kernel whose arrays have these ranks."""
    values = () if entries is None else python_value(entries)
    if not isinstance(values, tuple):
        raise VerifyException(f"{ASSUMES} must be a list, not {entries}")
    try:
        return tuple(assumption_from_fields(value, ranks) for value in values)
    except ValueError as error:
        raise VerifyException(f"bad {ASSUMES}: {error}") from None


def tile_kernels(module: ModuleOp) -> list[FuncOp]:
    """Return the tile kernels that have not yet been lowered to thread code."""
    return [op for op in module.ops if isinstance(op, FuncOp) and op.has_tiles]


def kernels(module: ModuleOp) -> list[FuncOp]:
    """Return the functions that the pipeline compiles: the kernels, and any `visible` ones."""
    return [function for function in function_ops.functions(module, FuncOp) if function.is_root]


@irdl_op_definition
class CallOp(function_ops.Call):
    """Calls a device function. An aggregate is passed as its separate items."""

    name = "mir.call"


@irdl_op_definition
class ReturnOp(function_ops.Return):
    """Returns from a function with its results. It cannot be in the region of another op."""

    name = "mir.return"


@irdl_op_definition
class BrOp(function_ops.Jump):
    """Jumps to a block, and passes it its arguments."""

    name = "mir.br"


@irdl_op_definition
class CondBrOp(function_ops.ConditionalJump):
    """Jumps to `if_true` if the condition holds, and else to `if_false`, with their arguments."""

    name = "mir.cond_br"


@irdl_op_definition
class UnreachableOp(function_ops.Unreachable):
    """Ends a block after a check that always fails."""

    name = "mir.unreachable"


class _Report(BaseOp):
    """An op that may send the host a message with some numbers in it."""

    condition = operand_def(BOOL)
    values = var_operand_def()
    message = prop_def(StringAttr)

    def verify_(self) -> None:
        for value in self.values:
            require_number(value)
        try:
            message_for(self.message, self.values).check()
        except ValueError as error:
            raise VerifyException(f"bad message: {error}") from None


@irdl_op_definition
class AssertOp(_Report):
    """Reports an error and stops the thread, unless the condition holds.

    The error is the name of a built-in exception, or `module.Class(BuiltinBase)`. The message has a
    `{}` for each value.
    """

    name = "mir.assert"

    error = prop_def(StringAttr)

    traits = traits_def(MayFail(), Asserts())
    assembly_format = """
        $condition `,` $error `,` $message (` ` `(` $values^ `:` type($values) `)`)? attr-dict
    """

    def verify_(self) -> None:
        require(
            abi.builtin_exception_for(self.error.data), f"{self.error} is not a built-in exception"
        )
        require(len(self.values) <= abi.MAX_VALUES, f"reports at most {abi.MAX_VALUES} values")
        super().verify_()


@irdl_op_definition
class PrintOp(_Report):
    """Has the host print the message, with a value for each `{}`, if the condition holds."""

    name = "mir.print"

    traits = traits_def(SideEffect())
    assembly_format = "$condition `,` $message (` ` `(` $values^ `:` type($values) `)`)? attr-dict"


def message_for(template: StringAttr, values: Sequence[SSAValue]) -> Message:
    return Message(template.data, "".join(kind_letter(element_of(value)) for value in values))


@irdl_op_definition
class PollOp(BaseOp):
    """Now and then, checks whether another thread has failed, and if so stops this one.

    It goes in loops that may be waiting for the failed thread, and would otherwise never end.
    """

    name = "mir.poll"

    traits = traits_def(MayFail())
    assembly_format = "attr-dict"
