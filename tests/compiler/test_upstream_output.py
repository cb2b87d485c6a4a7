"""MLIR translates the upstream form to LLVM IR that means what our exporter's does."""

import re
import runpy
from collections import Counter

import numpy as np
import pytest
from mlir_tools import mlir_opt, translated
from toolchain import EXAMPLES, ROOT, STORED, assemble, compiled

import tenorite as tn
from tenorite import pipeline
from tenorite.cli import inputs
from tenorite.cli.parser import make_parser
from tenorite.codegen.cache_hints import expand_cache_hints
from tenorite.codegen.export import export
from tenorite.codegen.nvptx.backends import LLVMLITE
from tenorite.codegen.nvptx.conventions import NvptxConventions
from tenorite.codegen.nvptx.requirements import ptx_version
from tenorite.codegen.nvptx.targets import TARGETS, TRIPLE
from tenorite.codegen.upstream import to_upstream
from tenorite.codegen.upstream.module import rule_for
from tenorite.compiler.driver import to_mir
from tenorite.dialects import llvm, nvvm
from tenorite.dialects.nvvm.spec import SPACE_SUFFIXES, type_named
from tenorite.jit.aot import request_for
from tenorite.ops import flash, gemm
from tenorite.ops.flash.problem import Problem
from tenorite.ops.flash.warp_specialised import Shapes
from tenorite.passes.reading import read_module
from tenorite.runtime.simulated.executable import SimulatorExecutable

LIT = ROOT / "lit_tests"
PROGRAMS = ROOT / "examples" / "numba_programs"
PROGRAM_PATHS = {
    path.stem: path for path in sorted(PROGRAMS.rglob("*.py")) if "cuda.jit" in path.read_text()
}

SYNONYMS = {
    "membar.cta": "fence.sc.cta",
    "membar.gl": "fence.sc.gpu",
    "membar.sys": "fence.sc.sys",
    ".tile.": ".",
    "arrive.release.cta.": "arrive.",
}
"""The PTX ISA's other names for one instruction, and the modifiers that are its defaults."""
BOOKKEEPING = re.compile(
    r"(mov|cvta|bra|selp|setp\.\w+\.[bsu]\d+|not|and|or|xor|shl|shr|bfe|prmt)\b"
    r"|(add|sub|mul|mad|neg|min|max|cvt)(\.(lo|hi|wide|[su]\d+))+$|ld\.param"
)
"""Moves, branches and index arithmetic. LLVM arranges them differently round an intrinsic, whose
effects it knows better than those of inline PTX."""


REGISTER = re.compile(r"%(r|rd|rs|p)\d+|far")


def instructions(ptx):
    """Return each instruction of the PTX as its name and its operands."""
    code = re.sub(r"//.*|(?m:^\s*\.(loc|file)\s.*)", "", ptx)
    for name, synonym in SYNONYMS.items():
        code = code.replace(name, synonym)
    return re.findall(r"(?:^|(?<=[;{]))\s*(?:@!?%?\w+\s+)?([a-z][\w.:]*)(\s[^;]*)?;", code, re.M)


def mix(ptx):
    return Counter(name for name, _ in instructions(ptx))


def work(ptx):
    return {name: count for name, count in mix(ptx).items() if not BOOKKEEPING.match(name)}


def directives(ptx):
    """Return what the PTX declares: its target, kernels, parameters, bounds and variables."""
    kinds = "version|target|visible|extern|param|reqntid|maxnreg|minnctapersm|global|shared|local"
    ptx = re.sub(r"(?m)^(\s*\.param .*\s)\w+", r"\1", ptx)  # only ours have Python's names
    return sorted(re.findall(rf"^\s*(\.(?:{kinds})\b.*)", re.sub(r"\s*//.*", "", ptx), re.M))


def through_mlir(text):
    """Compile the upstream form to PTX, for the target that its first line names."""
    arch, version = re.match(r"// For llc: -mcpu=(\w+) -mattr=\+ptx(\d+)", text).groups()
    return LLVMLITE.compile(translated(text), TARGETS[arch], int(version))


def both_ways(module, arch):
    """Return the PTX of a lowered module by way of MLIR, and by way of our exporter."""
    target = TARGETS[arch]
    for function in module.ops:  # mlir-translate drops the names that PTX parameters would take
        if isinstance(function, llvm.FuncOp) and function.body.first_block:
            for arg in function.entry.args:
                arg.name_hint = None
    ours = LLVMLITE.compile(
        export(module, NvptxConventions(target.sm)), target, ptx_version(module, target)
    )
    return through_mlir(to_upstream(module, target)), ours


def assert_same_work(theirs, ours, arch, folder):
    assert directives(theirs) == directives(ours)
    assert work(theirs) == work(ours) != {}
    if ".extern .func" not in ours:
        assemble(theirs, arch, folder, allowed="(C75")  # without optimising, it serialises wgmmas


def lower(unit):
    unit.verify = False  # other tests do that
    next(stage for stage in pipeline.run(unit) if stage.name == "llvm")
    return unit.module


def test_every_op_has_an_upstream_form():
    ops = {*llvm.LLVM.operations, *nvvm.NVVM.operations} - {llvm.FuncOp, llvm.GlobalOp}
    assert [op.name for op in ops if rule_for(op) is None] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_give_the_same_instructions(example, tmp_path):
    theirs, ours = through_mlir(compiled(example, "--emit", "upstream")), compiled(example)
    assert mix(theirs) == mix(ours)
    assert_same_work(theirs, ours, "sm_80", tmp_path)


MATRICES = "--args", "f16[:, :], f16[:, :], f32[:, :]"
INPUTS = {
    "features": (STORED / "features.py",),
    "gather": (ROOT / "examples/aot/gather.py",),
    **{
        name: (f"{ROOT}/examples/gemm/steps.py:{name}", *MATRICES)
        for name in ("naive", "tiled", "by_warps", "by_warpgroup")
    },
    **{path.relative_to(STORED).as_posix(): (path,) for path in sorted(STORED.rglob("*.mlir"))},
    **{path.name: (path,) for path in sorted((LIT / "ptx").glob("*.*"))},
}


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.usually(name=["hopper/format_1.mlir", "format_1_views_and_services.mlir"])
def test_other_inputs_do_the_same_work(name, tmp_path):
    options = make_parser().parse_args(["compile", *map(str, INPUTS[name]), "--arch", "sm_90a"])
    module = lower(inputs.prepare(options).make_unit())
    assert_same_work(*both_ways(module, "sm_90a"), "sm_90a", tmp_path)


def compile_request(request):
    return both_ways(
        lower(pipeline.Unit(to_mir([request])[0], TARGETS["sm_90a"], pipeline.DEFAULT_BACKEND)),
        "sm_90a",
    )


@pytest.fixture
def check_launched(sim, monkeypatch, tmp_path):
    """A function that compares the two forms of each kernel that the test has launched."""
    launched, launch = {}, SimulatorExecutable.work

    def noting(executable, *arguments):
        launched[executable] = executable._request
        return launch(executable, *arguments)

    monkeypatch.setattr(SimulatorExecutable, "work", noting)

    def check():
        assert launched
        for request in launched.values():
            assert_same_work(*compile_request(request), "sm_90a", tmp_path)

    return check


@pytest.mark.parametrize("name", PROGRAM_PATHS)
@pytest.mark.usually(name=["black_scholes"])
def test_numba_programs_do_the_same_work(name, check_launched, monkeypatch):
    monkeypatch.syspath_prepend(PROGRAM_PATHS[name].parent)
    source = PROGRAM_PATHS[name].read_text()
    program = tn.from_source(re.sub("(?m)^from numba", "from tenorite.compat.numba", source))
    program.run(program.SMALL)
    check_launched()


ROWS, HEADS = np.ones((3, 40), tn.bf16), np.ones((1, 1, 8, 64), tn.bf16)
OPERATORS = {
    "argmax": lambda: tn.ops.argmax(ROWS, axis=1),
    "argmin": lambda: tn.ops.argmin(ROWS),
    "cross_entropy": lambda: tn.ops.cross_entropy(ROWS, np.arange(3)),
    "max": lambda: tn.ops.max(ROWS, axis=0),
    "mean": lambda: tn.ops.mean(ROWS),
    "min": lambda: tn.ops.min(ROWS, axis=1),
    "attention": lambda: tn.ops.attention(HEADS, HEADS, HEADS, causal=True),
    "cumsum": lambda: tn.ops.cumsum(ROWS[0]),
    "layer_norm": lambda: tn.ops.layer_norm(ROWS, ROWS[0], ROWS[1]),
    "map": lambda: tn.ops.map(lambda value: value * 2, ROWS),
    "matmul": lambda: tn.ops.matmul(ROWS, ROWS.T, epilogue=lambda value, row, column: value + row),
    "reduce": lambda: tn.ops.reduce(lambda a, b: max(a, b), ROWS, 0),
    "rms_norm": lambda: tn.ops.rms_norm(ROWS, ROWS[0]),
    "scan": lambda: tn.ops.scan(lambda a, b: max(a, b), ROWS[0], 0),
    "softmax": lambda: tn.ops.softmax(ROWS),
    "sort": lambda: tn.ops.sort(np.arange(9, dtype=tn.i32)),
    "sum": lambda: tn.ops.sum(ROWS, axis=0),
    "topk": lambda: tn.ops.topk(ROWS, 3),
}


@pytest.mark.parametrize("name", tn.ops.__all__)
@pytest.mark.usually(name=["map"])
def test_operators_do_the_same_work(name, check_launched):
    OPERATORS[name]()
    check_launched()


FACTORS = [np.zeros((8, 8), tn.bf16)] * 3
CAUSAL = (*[HEADS] * 4, None, Problem(tn.f32(1), causal=0))
TENSOR_KERNELS = {
    "gemm": (gemm.pipelined.gemm, (*FACTORS, None, False, False, 64, 3)),
    "gemm_90": (runpy.run_path(f"{ROOT}/examples/gemm/warp_specialised.py")["gemm"], FACTORS),
    "flash_90": (
        flash.warp_specialised.attend,
        (*CAUSAL, 0, Shapes(2, 128, 64, 64, 2, 2, 64, False)),
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize("name", TENSOR_KERNELS)
def test_each_plan_for_tensor_cores_has_the_same_instructions(name, tmp_path):
    """The counts may differ: TMA's intrinsics are convergent, so LLVM unrolls their loops less."""
    theirs, ours = compile_request(request_for(*TENSOR_KERNELS[name], {}))
    assert directives(theirs) == directives(ours)
    assert work(theirs).keys() == work(ours).keys()
    assemble(theirs, "sm_90a", tmp_path, level=3)  # it would remark on a serialised wgmma


def kernels_for(spec):
    """Return a kernel for each value of each modifier. Each operand is a parameter of its own."""
    axes = [[*SPACE_SUFFIXES] if "ptr" in spec.operands else [None], *spec.modifiers.values()]
    if (count := max(map(len, axes))) > 20:  # these are counts of registers
        axes, count = [axis[:: len(axis) // 3 or 1] for axis in axes], 4
    # A second round, in another step, pairs the values of the modifiers differently.
    choices = {
        tuple(axis[(n + shift * position) % len(axis)] for position, axis in enumerate(axes)): None
        for shift in (0, 1)
        for n in range(count)
    }
    for number, (space, *values) in enumerate(choices):
        modifiers = dict(zip(spec.modifiers, values, strict=True))
        variant = spec.variant(modifiers)
        types = [f"!llvm.ptr<{space}>" if n == "ptr" else type_named(n) for n in variant.operands]
        outputs = [*map(type_named, variant.results)]
        parameters = [f"%in{n}: {ty}" for n, ty in enumerate(types)]
        parameters += (f"%to{n}: !llvm.ptr<1>" for n in range(len(outputs)))
        signature = " -> ".join(f"({', '.join(map(str, side))})" for side in (types, outputs))
        properties = ", ".join(f'{name} = "{value}"' for name, value in modifiers.items())
        operands = ", ".join(f"%in{n}" for n in range(len(types)))
        name = f"{spec.name.replace('.', '_')}_{number}"
        yield f"llvm.func @{name}({', '.join(parameters)}) attributes {{nvvm.kernel}} {{"
        results = f"%out:{len(outputs)} = " * bool(outputs)
        yield f'{results}"nvvm.{spec.name}"({operands}) <{{{properties}}}> : {signature}'
        for n, ty in enumerate(outputs):
            yield f"llvm.store %out#{n}, %to{n} {{alignment = 8}} : {ty}, !llvm.ptr<1>"
        yield "llvm.return }"


def data_flow(ptx):
    """Return a kernel's instructions, with each register named for where its value comes from."""
    sources, flow = {}, []
    for name, operands in instructions(ptx):
        is_move = re.match(r"ld\.param|mov\.[bu]|cvta?\.(to\.)?(shared|u\d)", name)
        if is_move and (move := re.fullmatch(r"\s*([%\w]+), \[?([^,]*?)\]?", operands)):
            sources[move[1]] = sources.get(move[2], move[2])
            continue
        words = [
            sources.setdefault(word, f"{len(flow)}:{index}") if REGISTER.fullmatch(word) else word
            for index, word in enumerate(re.findall(r"[!+]|[%\w.]+", operands))
        ]
        if name.startswith("mbarrier.arrive"):  # its result is not used, and 1 is the default count
            words = [word for word in words[1:] if word != "1"]
        flow.append((name, *words))
    return flow


@pytest.mark.parametrize("arch", sorted({op.spec.min_arch for op in nvvm.OPS}))
def test_every_nvvm_op_is_the_same_instruction_on_the_same_operands(arch, tmp_path):
    """Each op is compiled for its oldest target, and for sm_90 too if it differs there."""
    specs = [
        op.spec
        for op in nvvm.OPS
        if op.spec.min_arch == arch or (arch == "sm_90" and op.spec.before_sm_90)
    ]
    module = read_module("\n".join(line for spec in specs for line in kernels_for(spec)), "ops")
    theirs, ours = both_ways(module, arch)
    for their_kernel, our_kernel in zip(theirs.split(".entry"), ours.split(".entry"), strict=True):
        assert data_flow(their_kernel) == data_flow(our_kernel)
    assemble(theirs, arch, tmp_path, allowed="(C75" if arch == "sm_90a" else "multicast")


def lowered(path):
    return read_module(path.read_text(), str(path))


def test_mlir_verifies_every_nvvm_op_and_translates_what_it_prints():
    text = to_upstream(lowered(LIT / "dialects/nvvm/round_trip.mlir"), TARGETS["sm_90a"])
    assert translated(mlir_opt(text)) == translated(text)


def test_every_llvm_op_optimises_to_what_the_exporters_does():
    module, target = lowered(LIT / "dialects/llvm/round_trip.mlir"), TARGETS["sm_80"]

    def optimised(ir):
        """Return the optimised IR, without names, comments, metadata and convergence markers."""
        text = LLVMLITE.optimise(ir, target, 80).partition("target triple")[2]
        text = re.sub(r" *;.*|.*@llvm\.sideeffect.*|(?m:^(attributes|!).*)| [#!]\d+", "", text)
        text = re.sub(r"%[\w.]+|(?m:^[\w.]+:)", "", text)
        return sorted(filter(None, text.splitlines()))

    theirs = optimised(translated(to_upstream(module, target)))
    ours = export(expand_cache_hints(module, target.sm), NvptxConventions(target.sm))
    assert theirs == optimised(ours)


ATTRIBUTES = """
llvm.func @linked(i32) attributes {llvm.convergent}
llvm.func @k(
    %p: !llvm.ptr<1> {llvm.noalias, llvm.readonly, llvm.align = 16},
    %n: i32 {llvm.range = [0, 2147483648]},
    %map: !llvm.ptr {nvvm.grid_constant}, %x: f32
) attributes {nvvm.kernel, nvvm.reqntid = [8, 4, 2], nvvm.maxnreg = 64, nvvm.minctasm = 3} {
  %root = llvm.call_intrinsic "llvm.sqrt.f32"(%x) {fastmathFlags = #llvm.fastmath<afn>}
    : (f32) -> f32
  %tied:2 = nvvm.wgmma.pin f32 2 %root, %x : (f32, f32) -> (f32, f32)
  %pure = nvvm.ex2.approx %x : (f32) -> f32
  %less = llvm.fcmp "olt" %tied#1, %pure : f32
  %twice = llvm.add %n, %n overflow<nsw, nuw> : i32
  llvm.cond_br %less, ^end(%n : i32), ^end(%twice : i32) {llvm.likely}
^end(%m: i32):
  llvm.call @linked(%m) : (i32) -> ()
  llvm.return
}
"""


def test_attributes_and_flags_reach_llvm():
    ir = translated(to_upstream(read_module(ATTRIBUTES, "k"), TARGETS["sm_90a"]))
    expected = [
        f'target triple = "{TRIPLE}"',
        "define ptx_kernel void @k(ptr addrspace(1) noalias readonly align 16 %0, ",
        "i32 range(i32 0, -2147483648) %1, ",
        'ptr byval([128 x i8]) align 64 "nvvm.grid_constant" %2, ',
        '{ convergent nounwind "nvvm.maxnreg"="64" "nvvm.minctasm"="3" "nvvm.reqntid"="8,4,2" }',
        "; Function Attrs: convergent nobuiltin nounwind\ndeclare void @linked(i32)",
        "call afn float @llvm.sqrt.f32",
        'call { float, float } asm sideeffect "// pinned", "=f,=f,0,1,~{memory}"',
        'call float asm "ex2.approx.ftz.f32 $0, $1;", "=f,f"',
        "add nuw nsw i32",
        '!{!"branch_weights", i32 2000, i32 1}',
    ]
    assert [text for text in expected if text not in ir] == []


BETWEEN_BRANCHES = """
llvm.func @k(%p: !llvm.ptr<1>, %n: i32, %f: f32) attributes {nvvm.kernel} {
  %lane = nvvm.read.ptx.sreg laneid : i32
  %low = llvm.icmp "ult" %lane, %n : i32
  llvm.cond_br %low, ^before, ^together
^before:
  llvm.store %n, %p {alignment = 4} : i32, !llvm.ptr<1>
  llvm.br ^together
^together:
  OP
  llvm.cond_br %low, ^after, ^end
^after:
  llvm.store %out#0, %p {alignment = 4} : f32, !llvm.ptr<1>
  llvm.br ^end
^end:
  llvm.return
}
"""
CONVERGENT = {
    "bar.sync": '%out:1 = llvm.inline_asm "bar.sync 1; mov.b32 $0, 0;"() : () -> f32',
    "mma.sync": "%out:4 = nvvm.mma.sync bf16 %n, %n, %n, %n, %n, %n, %f, %f, %f, %f"
    " : (i32, i32, i32, i32, i32, i32, f32, f32, f32, f32) -> (f32, f32, f32, f32)",
}


@pytest.mark.parametrize("name", CONVERGENT)
def test_a_convergent_op_is_not_copied_or_sunk_into_a_branch(name):
    module = read_module(BETWEEN_BRANCHES.replace("OP", CONVERGENT[name]), "k")
    text = to_upstream(module, TARGETS["sm_80"])

    def is_run_together(ptx):
        names = [name for name, _ in instructions(ptx)]
        order = [short for full in names for short in ("bra", name) if full.startswith(short)]
        return order == ["bra", name, "bra"]

    assert is_run_together(through_mlir(text))
    unmarked = re.sub(r'.*(llvm\.sideeffect|has_side_effects "",).*', "", text)
    assert not is_run_together(through_mlir(unmarked))


def test_a_compiled_kernel_has_both_forms():
    page = (ROOT / "docs" / "mlir_output.md").read_text("utf-8")
    kernel = tn.from_source(re.search(r"```python\n(.*?)```", page, re.S)[1]).kernel
    assert mix(through_mlir(kernel.upstream())) == mix(kernel.ptx)
    with pytest.raises(tn.CompileError, match="no generic form of 'ptx'"):
        kernel.generic("ptx")


def test_line_tables_name_the_same_lines():
    def lines(ptx):
        files = dict(re.findall(r'\.file\s+(\d+) "(.*)"', ptx))
        return {(files[file], rest) for file, rest in re.findall(r"\.loc\s+(\d+) (\d+ \d+)", ptx)}

    arguments = ROOT / "examples" / "reduction.py", "--lineinfo"
    theirs, ours = through_mlir(compiled(*arguments, "--emit", "upstream")), compiled(*arguments)
    assert lines(theirs) == lines(ours) != set()
    assert theirs.count("inlined_at") == ours.count("inlined_at") > 0
    assert directives(theirs) == directives(ours)


def test_an_op_that_the_target_lacks_is_an_error_at_its_line():
    with pytest.raises(tn.CompileError, match="needs sm_90a, but the target is sm_80") as error:
        to_upstream(read_module(ATTRIBUTES, "k"), TARGETS["sm_80"])
    assert error.value.location.line == 10
