"""The stages of compilation, and the function that runs them for the JIT, the CLI and the tests.

The stages up to `opt` are here. A back end (`codegen/backend.py`) supplies the later ones.

To add a pass, copy a file in `passes/`, such as `narrow.py`, and put an instance of the pass in
`COMMON_STAGES`. Its `name` then works with `tenorite opt -p` and `--print-after`, and as a point
for `extend.add_pass`, which docs/extending.md lists.

What only extensions and the command line need is imported on use, to keep a first compile fast.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenorite import bisect, registry
from tenorite.codegen.backend import LLVM_STAGE, Backend, Stage, Unit
from tenorite.codegen.nvptx.stages import NvptxBackend
from tenorite.codegen.nvptx.wgmma_liveness import KeepWgmmaOperandsLive
from tenorite.dialects import mir
from tenorite.errors import CompileError, CompilerCrash
from tenorite.ir import header
from tenorite.ir.builder import attribute
from tenorite.ir.locations import error_at
from tenorite.passes import differentiate, tile
from tenorite.passes.checks import CheckOverflow, HoistChecks, MergeChecks, RemoveChecks
from tenorite.passes.context import PassContext
from tenorite.passes.inline import Inline
from tenorite.passes.insert_polls import InsertPolls
from tenorite.passes.lower_dialects import LowerDialects
from tenorite.passes.mem2reg import Mem2Reg
from tenorite.passes.narrow import Narrow
from tenorite.passes.simplify import Simplify

__all__ = ["LLVM_STAGE", "Backend", "Stage", "Unit"]

COMMON_STAGES = (
    Stage("mir", ".mlir"),
    Stage("mem2reg", ".mlir", [Mem2Reg()]),
    Stage(
        "opt",
        ".mlir",
        [
            Inline(),
            LowerDialects(),
            CheckOverflow(),
            Simplify(),
            RemoveChecks(),
            HoistChecks(),
            MergeChecks(),
            InsertPolls(),
            KeepWgmmaOperandsLive(),
            Narrow(),
        ],
    ),
)
_TILE_PASSES: dict[str, Sequence[ModulePass]] = {
    "tile": [tile.TileInline(), tile.TileShapes()],
    "tile-layout": [tile.TileWarps(), tile.TileProducts(), tile.TileLayouts()],
    "tile-schedule": [tile.TilePipeline(), tile.TileMemory(), tile.TileBarriers()],
    "tile-lowered": [tile.TileLower()],
}
TILE_STAGES = tuple(
    Stage(name, ".mlir", passes, position=1, letter=letter)
    for letter, (name, passes) in zip("abcd", _TILE_PASSES.items(), strict=True)
)
"""The stages between `mem2reg` and `opt`, which only a module with a tile kernel goes through."""
DIFFERENTIATE_STAGE = Stage(
    "differentiate", ".mlir", [differentiate.Differentiate()], position=1, letter="a"
)
"""The stage after `mem2reg`, which only a module that has to do with derivatives goes through."""


def with_optional_stages(
    stages: Sequence[Stage], tiles: bool = True, derivatives: bool = True
) -> list[Stage]:
    """Add the stages for tiles and for derivatives to those that every kernel goes through."""
    added = [*[DIFFERENTIATE_STAGE] * derivatives, *TILE_STAGES * tiles]
    lettered = (
        replace(stage, letter=letter) for stage, letter in zip(added, "abcde", strict=False)
    )
    return [*stages[:2], *lettered, *stages[2:]]


DEFAULT_BACKEND = NvptxBackend()
BUILTIN_PASSES = [
    pass_ for stage in with_optional_stages((*COMMON_STAGES, LLVM_STAGE)) for pass_ in stage.passes
]
THREAD_PASSES = [pass_ for stage in (*COMMON_STAGES, LLVM_STAGE) for pass_ in stage.passes]
"""Those of the built-in passes that a thread kernel goes through."""
_LOWER_DIALECTS_INDEX = BUILTIN_PASSES.index(LowerDialects())


def optional_passes() -> tuple[ModulePass, ...]:
    """Return those of Tenorite's passes that run only where a user names them."""
    from tenorite.passes.loops import LowerLoops, RaiseLoops
    from tenorite.passes.standard import STANDARD_PASSES

    return *STANDARD_PASSES, RaiseLoops(), LowerLoops()


def _is_ours(item: Backend | ModulePass) -> bool:
    return type(item).__module__.startswith("tenorite.")


def _blaming(backend: Backend, doing: str) -> AbstractContextManager[None]:
    """Name a user's back end in any error from the block. A fault in ours is a crash."""
    return nullcontext() if _is_ours(backend) else _naming(f"the back end '{backend.name}'{doing}")


@contextmanager
def _naming(culprit: str) -> Iterator[None]:
    from tenorite.frontend.core.user_builder import blame_user_code

    with blame_user_code(culprit):
        try:
            yield
        except CompileError as error:
            error.message = f"in {culprit}: {error.message}"
            raise


def stages_of(backend: Backend, tiles: bool = False, derivatives: bool = False) -> list[Stage]:
    """Return every stage of a compile with this back end, for a thread or a tile kernel."""
    with _blaming(backend, ""):
        own = backend.stages()
        if not _is_ours(backend):
            _check_stages(own)
    stages = [replace(stage, position=index) for index, stage in enumerate((*COMMON_STAGES, *own))]
    return with_optional_stages(stages, tiles, derivatives)


def _check_stages(stages: object) -> None:
    if not (isinstance(stages, list | tuple) and stages):
        raise CompileError(f"stages() must return a list of one or more stages, not {stages!r}")
    names, has_text = {"cubin", "upstream", *(stage.name for stage in COMMON_STAGES)}, False
    for stage in stages:
        if not isinstance(stage, Stage):
            raise CompileError(f"stages() returned {stage!r}, which is not a Stage")
        subject = f"the stage {stage.name!r}"
        if not re.fullmatch(r"[\w-]+ \.[\w.]+", f"{stage.name} {stage.suffix}"):
            raise CompileError(
                f"{subject} needs a name such as 'c-source', and a suffix such as '.c'"
            )
        if stage.name in names:
            raise CompileError(f"the name of {subject} is taken")
        are_passes = isinstance(stage.passes, list | tuple) and all(
            isinstance(pass_, ModulePass) for pass_ in stage.passes
        )
        if not are_passes or (stage.translate and (stage.passes or not callable(stage.translate))):
            raise CompileError(f"{subject} must have a list of passes, or a function as translate=")
        if has_text and not stage.translate:
            raise CompileError(f"{subject} has passes, but follows a stage that is text")
        names.add(stage.name)
        has_text = stage.translate is not None


STAGES = stages_of(DEFAULT_BACKEND)
"""The stages of a thread kernel's compile for a GPU."""


def add_backend(backend: Backend, version: registry.Version = None) -> registry.Registration:
    """Check a user's back end, and register it."""
    if not isinstance(backend, Backend) or not isinstance(getattr(backend, "name", None), str):
        hint = "pass an instance of a subclass of extend.Backend that has a `name`"
        raise CompileError(f"add_backend() cannot take {backend!r}", hint)
    if not backend.name.replace("-", "_").isidentifier():
        hint = "use letters, digits, - and _"
        raise CompileError(f"a back end cannot be named {backend.name!r}", hint)
    if backend.name in (DEFAULT_BACKEND.name, "sim", "gpu"):
        raise CompileError(f"the name '{backend.name}' is taken", "give the back end another name")
    stages_of(backend)
    return registry.add(registry.Registration("backend", backend, version=version))


def passes_by_name() -> dict[str, ModulePass | type[ModulePass]]:
    """Return the pipeline's passes, the standard ones, and those that users have added."""
    user_passes = (registration.item for registration in registry.passes())
    return {pass_.name: pass_ for pass_ in (*BUILTIN_PASSES, *optional_passes(), *user_passes)}


def scheduled_passes(stage: Stage) -> Iterator[ModulePass]:
    """Yield a stage's passes in order, with users' passes inserted at their points."""
    user_passes = registry.passes()
    for builtin in stage.passes:
        # A back end's own passes are no insertion points, whatever their names.
        name = builtin.name if any(builtin is point for point in BUILTIN_PASSES) else None
        for side in "before", "after":
            if side == "after":
                yield builtin
            added = [user.item for user in user_passes if user.point == (side, name)]
            yield from added
            if added and BUILTIN_PASSES.index(builtin) + (side == "after") > _LOWER_DIALECTS_INDEX:
                from tenorite.passes.loops import LowerLoops

                yield LowerLoops()  # the passes that follow know no regions


def apply(pass_: ModulePass, ctx: PassContext, module: ModuleOp) -> None:
    """Run one pass. A user's pass is checked afterwards, and is named in any error."""
    _take_step(pass_, ctx, module, partial(_apply, pass_, ctx, module))


def _take_step(
    pass_: ModulePass,
    ctx: PassContext,
    module: ModuleOp,
    run_pass: Callable[[], None],
    is_required: bool = False,
) -> None:
    """Call `run_pass`. During a bisection, the limit may skip it, and its result is verified."""
    if not bisect.LIMIT.get():
        return run_pass()
    from tenorite.passes import bisect_steps

    def run_and_verify() -> None:
        run_pass()
        if _is_ours(pass_):
            verify_or_crash(module, f"the pass '{pass_.name}'")

    if bisect_steps.is_in_step.get():
        return run_pass()
    bisect_steps.steps_of(module, pass_.name).run(pass_, ctx, module, run_and_verify, is_required)


def _apply(pass_: ModulePass, ctx: PassContext, module: ModuleOp) -> None:
    ctx.pass_name = pass_.name
    if isinstance(pass_, LowerDialects):
        note_dialects(module)
    if _is_ours(pass_):
        pass_.apply(ctx, module)
    else:
        from tenorite.passes.user.runner import run_user_pass

        registry.note_use("pass", pass_.name)
        run_user_pass(pass_, ctx, module)


def note_dialects(module: ModuleOp) -> None:
    """Tell the registry which users' dialects have ops or types in a module."""
    if not registry.dialects():
        return
    classes: set[type] = set()
    for op in module.walk():
        blocks = (block for region in op.regions for block in region.blocks)
        types = [*op.result_types, *(ty for block in blocks for ty in block.arg_types)]
        contents = (getattr(ty, "content", ty) for ty in types)
        classes.update(map(type, (op, *contents, *op.attributes.values())))
    registry.note_classes(classes)


def stages_from(
    module: ModuleOp, backend: Backend = DEFAULT_BACKEND, reached: str | None = None
) -> Sequence[Stage]:
    """Return the stage that the module's header names, and all later stages.

    `reached` names a pass that the compile has come to, whose stage it therefore has.
    """
    name = header.read(module, header.STAGE) or COMMON_STAGES[0].name
    stages = stages_of(backend)
    is_taken = any(stage.name == name for stage in stages)  # a back end's stage may have the name
    has_tiles = bool(mir.tile_kernels(module)) or (name in _TILE_PASSES and not is_taken)
    has_derivatives = name == DIFFERENTIATE_STAGE.name and not is_taken
    if name in ("mir", "mem2reg"):
        reached = reached or header.read(module, header.NEXT_PASS)
        is_under_way = reached in _labels([*scheduled_passes(DIFFERENTIATE_STAGE)])
        has_derivatives = is_under_way or differentiate.is_needed(module)
    stages = with_optional_stages(stages, has_tiles, has_derivatives)
    names = [stage.name for stage in stages if stage.translate is None]
    if name not in names:
        if name == LLVM_STAGE.name:
            hint = "name the IR of an earlier stage"
            raise error_at(module, f"the back end '{backend.name}' has no {name} stage", hint)
        raise error_at(
            module, f"unknown stage '{name}'", f"a module is at one of {', '.join(names)}"
        )
    return stages[names.index(name) :]


def run(unit: Unit) -> Iterator[Stage]:
    """Compile a unit with its back end, yielding its current stage and then each later one.

    The caller stops the pipeline at any stage by not asking for the next.
    """
    ctx = PassContext(unit.guards, unit.backend.is_simulator)
    ctx.remarks = unit.remarks
    note_dialects(unit.module)
    current, *later = stages_from(unit.module, unit.backend)
    next_pass = header.read(unit.module, header.NEXT_PASS)
    skipped, steps = {*unit.skipped, *registry.skipped_passes()}, None
    if bisect.LIMIT.get():
        from tenorite.passes.bisect_steps import steps_of

        steps = steps_of(unit.module, unit.backend.name)
    for stage in current, *later:
        if stage.translate:
            with _blaming(unit.backend, f", at its stage '{stage.name}'"):
                if not isinstance(text := stage.translate(unit), str):
                    raise CompileError(f"translate must return a str, not {type(text).__name__}")
            is_for_llvm = _is_ours(unit.backend) and stage.name in ("llvm-ir", "host-ir")
            unit.text = steps.for_llvm(text) if steps and is_for_llvm else text
        else:
            passes = (
                [] if stage is current else [*scheduled_passes(stage)]
            )  # the first has been run
            if next_pass and stage is not current:
                passes, next_pass = _passes_from(next_pass, passes, unit.module), None
                ctx.has_lowered_dialects = not stage.letter and not any(
                    isinstance(p, LowerDialects | Mem2Reg) for p in passes
                )
            for pass_ in (pass_ for pass_ in passes if pass_.name not in skipped):
                if unit.before_pass:
                    unit.before_pass(pass_, unit.module)
                if not _is_ours(pass_) and any(pass_ is own for own in stage.passes):
                    run_pass = partial(_apply_backend_pass, pass_, ctx, unit, stage)
                    _take_step(pass_, ctx, unit.module, run_pass, is_required=True)
                else:
                    apply(pass_, ctx, unit.module)
                if unit.after_pass:
                    unit.after_pass(pass_, unit.module)
            header.stamp(unit.module, stage.name, unit.target.name)
            if next_pass:
                unit.module.attributes[header.NEXT_PASS] = attribute(next_pass)
            if unit.verify and stage.verify:
                verify_or_crash(unit.module, f"the {stage.name} stage")
        yield stage


def _labels(passes: Sequence[ModulePass]) -> list[str]:
    """Name a stage's passes as the header does: `cse`, and then `cse#2` for its next run."""
    runs, labels = Counter[str](), []
    for pass_ in passes:
        runs[name := pass_.name] += 1
        labels.append(name if runs[name] == 1 else f"{name}#{runs[name]}")
    return labels


def _passes_from(name: str, passes: list[ModulePass], module: ModuleOp) -> list[ModulePass]:
    if name not in (names := _labels(passes)):
        hint = f"the next stage has {', '.join(names)}; an added pass needs its --load"
        raise error_at(module, f"cannot go on from the pass '{name}' of {header.NEXT_PASS}", hint)
    return passes[names.index(name) :]


def mark_progress(
    module: ModuleOp, pass_: ModulePass, has_run: bool, backend: Backend = DEFAULT_BACKEND
) -> None:
    """Say in the header that a compile stopped at one of its passes, so that it can go on.

    Of several runs of that pass, it is the first from where the header says that the compile was.
    """
    next_pass = header.read(module, header.NEXT_PASS)
    for previous, stage in pairwise(stages_from(module, backend, pass_.name)):
        passes = [*scheduled_passes(stage)]
        pending = _passes_from(next_pass, passes, module) if next_pass else passes
        names, next_pass = _labels(passes), None
        if pass_.name in (ahead := [scheduled.name for scheduled in pending]):
            remaining = names[len(passes) - len(pending) + ahead.index(pass_.name) + has_run :]
            module.attributes[header.STAGE] = attribute((previous if remaining else stage).name)
            module.attributes.pop(header.NEXT_PASS, None)
            if remaining and remaining != names:
                module.attributes[header.NEXT_PASS] = attribute(remaining[0])
            return


def advance_header(module: ModuleOp, pass_: ModulePass) -> None:
    """Update a module's header after a pass that was run by name, if that moves the compile on.

    It does if the pass is the one that the pipeline would have run next, or is `lower`.
    """
    stage, next_pass = (header.read(module, name) for name in (header.STAGE, header.NEXT_PASS))
    if pass_ in LLVM_STAGE.passes:
        module.attributes[header.STAGE] = attribute(LLVM_STAGE.name)
        module.attributes.pop(header.NEXT_PASS, None)
    elif stage is not None:
        labels = _labels([p for later in stages_from(module)[1:2] for p in scheduled_passes(later)])
        label = next_pass or next(iter(labels), "")
        if label in labels and pass_.name == label.partition("#")[0]:
            mark_progress(module, pass_, has_run=True)


def _apply_backend_pass(pass_: ModulePass, ctx: PassContext, unit: Unit, stage: Stage) -> None:
    """Run a back end's own pass. Unlike other users' passes, it may leave ops of its dialects."""
    ctx.pass_name = pass_.name
    with _blaming(unit.backend, f", in its pass '{pass_.name}'"):
        pass_.apply(ctx, unit.module)
    if stage.verify:
        from tenorite.passes.user.verification import verify_after

        verify_after(f"the pass '{pass_.name}' of the back end '{unit.backend.name}'", unit.module)


def lower(module: ModuleOp) -> ModuleOp:
    """Lower Tenorite's own `mir` code in place. It is no user's kernel, so their passes skip it.

    During a bisection the optional passes skip it too, so that a faulty one breaks only kernels.
    """
    ctx, passes = PassContext(), THREAD_PASSES
    if bisect.LIMIT.get():
        passes = [pass_ for pass_ in passes if pass_.name in bisect.REQUIRED_PASSES]
    for pass_ in passes:
        pass_.apply(ctx, module)
    return module


def verify_or_crash(module: ModuleOp, producer: str) -> None:
    """Verify IR that Tenorite produced, and report invalid IR as a bug in `producer`."""
    from tenorite.analysis.verify import verify

    try:
        verify(module)
    except CompileError as error:
        crash = CompilerCrash(f"{producer} made invalid IR: {error.message}")
        raise crash.add_locations(*filter(None, [error.location, *error.calls])) from None


def finish(unit: Unit) -> Unit:
    """Run all the remaining stages."""
    for _ in run(unit):
        pass
    return unit
