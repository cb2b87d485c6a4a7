"""Kernels that have no file: those from `exec`, `python -c` and the interactive prompt."""

import __future__

import code
import contextlib
import gc
import linecache
import os
import pickle
import re
import subprocess
import sys
import traceback
import tracemalloc

import numpy as np
import pytest
from toolchain import ROOT, python

import tenorite as tn

HEADER = "import tenorite as tn\nfrom tenorite.compat.numba import cuda\n"
TEXT = """\
def twice(x):
    return x * 2

@{decorator}
def store(out):
    out[0] = twice({number})

"""
LAUNCH = "import numpy as np; out = np.zeros(1); store[1, 1](out); print('result', out[0])\n"
ROUNDING = "def round_trip(out):\n    x: tn.{} = out[0]\n    out[0] = x\n"

both_apis = pytest.mark.parametrize("decorator", ["tn.kernel", "cuda.jit"])


def run(text):
    exec(HEADER + text, names := {})
    return names


def result_of(kernel, start=0.0):
    kernel[1, 1](out := np.array([start]))
    return out[0]


def in_console(text, names):
    console = code.InteractiveConsole(names)
    for line in text.splitlines():
        console.push(line)


RUNNERS = {
    "string": lambda text, names: exec(text, names),
    "bytes": lambda text, names: exec(text.encode(), names),
    "crlf": lambda text, names: exec(text.replace("\n", "\r\n"), names),
    "compile": lambda text, names: exec(compile(text, "<generated>", "exec"), names),
    "no such file": lambda text, names: exec(compile(text, "generated.py", "exec"), names),
    "another's file": lambda text, names: exec(compile(text, __file__, "exec"), names),
    "console": in_console,
}


@both_apis
@pytest.mark.parametrize("runner", RUNNERS)
def test_strings_under_one_name_give_their_own_kernels(sim, decorator, runner):
    scopes = [{}, {}]
    for number, names in enumerate(scopes, 1):
        RUNNERS[runner](HEADER + TEXT.format(decorator=decorator, number=number), names)
    assert [result_of(names["store"]) for names in scopes] == [2, 4]


def test_a_function_is_decorated_after_its_string_is_gone(numba):
    def generate(terms):
        exec(f"def total(out):\n    out[0] = {' + '.join(terms)}", {}, names := {})
        return names["total"]

    assert result_of(numba.cuda.jit(generate("123"))) == 6


def test_a_lambda_from_eval_is_a_helper(sim):
    first, second = eval("  (lambda x: x + 1, lambda x: x * 10)")

    @tn.kernel
    def store(out):
        out[0] = second(first(2))

    assert result_of(store) == 30


def test_strings_that_differ_only_in_a_local_annotation_are_told_apart(sim):
    wide, narrow = (run(ROUNDING.format(name))["round_trip"] for name in ("f64", "f16"))
    assert result_of(tn.kernel(wide), 0.1) == 0.1
    assert result_of(tn.kernel(narrow), 0.1) == float(np.float16(0.1))


def test_a_file_that_was_run_by_exec_and_then_edited_gives_its_old_text(sim, tmp_path):
    (path := tmp_path / "kernels.py").write_text(ROUNDING.format("f64"))
    exec(compile(path.read_text(), str(path), "exec"), names := {"tn": tn})
    path.write_text(ROUNDING.format("f16"))
    assert result_of(tn.kernel(names["round_trip"]), 0.1) == 0.1


def test_errors_quote_the_line_of_their_own_string(sim):
    wrong = run("@tn.kernel\ndef store(out):\n    out[0] = unknown\n")["store"]
    outside = run("@tn.kernel\ndef store(out):\n    out[7] = 1\n")["store"]
    with pytest.raises(tn.CompileError, match=r"(?s)<string \w+>:5:14.*out\[0\] = unknown"):
        result_of(wrong)
    with pytest.raises(tn.KernelError, match=r"(?s)<string \w+>:5.*out\[7\] = 1"):
        result_of(outside)


@both_apis
def test_a_generated_kernel_runs_in_another_process(decorator, tmp_path):
    kernel = run(TEXT.format(decorator=decorator, number=4))["store"]
    (path := tmp_path / "kernel.pickle").write_bytes(pickle.dumps(kernel))
    script = f"import pickle; store = pickle.load(open({str(path)!r}, 'rb')); {LAUNCH}"
    assert python("-c", script, TENORITE_DEVICE="sim") == (0, "result 8.0\n", "")


@both_apis
def test_dash_c(decorator):
    script = HEADER + TEXT.format(decorator=decorator, number=3) + LAUNCH
    assert python("-c", script, TENORITE_DEVICE="sim") == (0, "result 6.0\n", "")


def test_the_string_that_first_imports_tenorite(tmp_path):
    text = f"{HEADER}{ROUNDING.format('f16')}store = tn.kernel(round_trip)"
    launch = LAUNCH.replace("np.zeros(1)", "np.array([2049.0])")
    (path := tmp_path / "script.py").write_text(f"text = {text!r}\nexec(text)\ndel text\n{launch}")
    assert python(path, TENORITE_DEVICE="sim") == (0, "result 2048.0\n", "")


def test_a_string_from_before_the_import_is_used_only_if_the_code_proves_it(tmp_path):
    (path := tmp_path / "script.py").write_text(f"""\
PLAIN, EDITED = "def store(out): out[0] = 5", {ROUNDING.format("f16")!r}
exec(PLAIN)
exec(EDITED.replace("f16", "f64"))
import tenorite as tn
store = tn.kernel(store)
{LAUNCH}
tn.kernel(round_trip)[1, 1](out)
""")
    status, out, err = python(path, TENORITE_DEVICE="sim")
    assert (status, out) == (1, "result 5.0\n")
    assert "the source of round_trip() is not available" in err and "import tenorite before" in err


def test_a_pipe_is_sent_to_from_source():
    script = HEADER + TEXT.format(decorator="tn.kernel", number=3) + LAUNCH
    status, _, err = python("-", input=script, TENORITE_DEVICE="sim")
    assert status == 1 and "keeps no text from a pipe" in err and "tn.from_source" in err


@pytest.mark.skipif(sys.version_info < (3, 13), reason="older prompts keep no text")
@pytest.mark.parametrize("basic", ["", "1"], ids=["new", "basic"])
def test_the_prompt(basic, tmp_path):
    pty = pytest.importorskip("pty")
    definitions = (
        f"def twice(x): return x * 2\n\n@{decorator}\ndef store(out): out[0] = twice({number})\n\n"
        for number, decorator in enumerate(["tn.kernel", "cuda.jit"], 1)
    )
    typed = f"{HEADER}{LAUNCH.join(definitions)}{LAUNCH}raise SystemExit\n"
    settings = {"PYTHONPATH": str(ROOT), "TENORITE_DEVICE": "sim", "TERM": "xterm"}
    settings |= {"PYTHON_BASIC_REPL": basic, "PYTHON_HISTORY": str(tmp_path / "history")}
    controller, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen([sys.executable, "-q"], env=os.environ | settings, **streams) as process:
        os.close(terminal)
        output = b""
        while b">>>" not in output:
            output += os.read(controller, 4096)
        os.write(controller, typed.encode())
        with contextlib.suppress(OSError):  # which is how Linux ends a terminal's output
            while more := os.read(controller, 4096):
                output += more
        os.close(controller)
    assert process.returncode == 0
    assert re.findall(rb"result (\d\.0)", output) == [b"2.0", b"4.0"], output.decode()[-2000:]


# The rest of the process


def test_a_text_goes_with_its_function():
    tracemalloc.start()
    try:
        for number in range(200):
            exec(f"def f(): return {number}  # {'x' * 100_000}", {})
        gc.collect()
        retained, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert retained < 1_000_000


def test_the_lines_that_errors_quote_go_with_their_kernel(sim):
    def files():
        return {name for name in linecache.cache if str(name).startswith("<dropped")}

    exec(compile("def store(out): out[0] = 9", "<dropped>", "exec"), names := {})
    assert result_of(tn.kernel(names["store"])) == 9
    assert len(files()) == 1
    del names
    gc.collect()
    assert result_of(tn.kernel(run("def store(out): out[0] = 8")["store"])) == 8
    assert files() == set()


def test_no_hook_is_installed():
    script = """\
import sys
events = []
sys.addaudithook(lambda event, _: events.append(event))
import tenorite
print({"sys.addaudithook", "sys.settrace", "sys.setprofile"} & {*events})
"""
    assert python("-c", script) == (0, "set()\n", "")


def test_exec_and_eval_still_use_their_callers_scopes():
    hidden = 4
    exec("hidden = 5")
    assert eval(" hidden, HEADER") == (hidden, HEADER) == (4, HEADER)
    assert eval("hidden, HEADER", None, {"hidden": 6}) == (6, HEADER)

    class Holder:
        exec("made = 7")

    assert Holder.made == 7


@pytest.mark.parametrize("call", ["exec(text)", "exec(compile(text, '', 'exec'))"])
def test_exec_and_compile_still_inherit_future_flags(call):
    names = {"text": "def f(x: 1 + 1): pass"}
    exec(compile(call, "", "exec", __future__.annotations.compiler_flag), names)
    assert names["f"].__annotations__ == {"x": "1 + 1"}


@pytest.mark.parametrize(("text", "inner"), [("1 / 0", ["<string>"]), ("def (", [])])
def test_a_traceback_through_exec_has_no_frame_of_ours(text, inner):
    with pytest.raises((ZeroDivisionError, SyntaxError)) as caught:
        exec(text)
    assert [frame.filename for frame in traceback.extract_tb(caught.tb)] == [__file__, *inner]


def test_the_wrappers_are_no_methods_and_pickle_by_name():
    class Calculator:
        run = eval

    assert Calculator().run("1 + 1") == 2
    assert [pickle.loads(pickle.dumps(f)) for f in (eval, exec, compile)] == [eval, exec, compile]


def test_the_debugger_stops_in_the_users_string():
    status, out, _ = python("-c", "import tenorite, pdb; pdb.run('x = 1')", input="c\n")
    assert status == 0 and "<string>(" in out and "string_sources" not in out
