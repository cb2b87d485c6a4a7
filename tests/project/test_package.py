"""What importing the package costs and offers."""

import ast
from pathlib import Path

import pytest
from toolchain import EXAMPLES, python

import tenorite as tn


def test_importing_and_defining_kernels_load_no_compiler():
    script = """
import runpy, sys
import tenorite
assert "numpy" not in sys.modules
for example in sys.argv[1:]:
    runpy.run_path(example)
from tenorite import *
print(sorted({"xdsl", "llvmlite"} & sys.modules.keys()))
"""
    assert python("-c", script, *EXAMPLES) == (0, "[]\n", "")


def test_every_public_name_resolves():
    assert [name for name in tn.__all__ if not hasattr(tn, name)] == []
    assert set(tn.__all__) <= set(dir(tn))


def test_type_checkers_see_every_public_name():
    tree = ast.parse(Path(tn.__file__).read_text(encoding="utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    own_imports = [node for node in imports if node.module.startswith("tenorite")]
    assert {alias.name for node in own_imports for alias in node.names} == set(tn.__all__)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'kernal'"):
        _ = tn.kernal


@pytest.mark.parametrize("setup", ["", "sys.modules['cuda.bindings'] = None"])
def test_with_no_driver_or_device_asking_for_the_gpu_is_a_driver_error(setup):
    script = f"""
import runpy, sys
{setup}
import numpy as np, tenorite as tn
x = np.ones(4, np.float32)
kernel = tn.from_source("import tenorite as tn\\n@tn.kernel\\ndef k(a): a[0] = 1").k
for work in (lambda: kernel[1, 1](x), lambda: tn.to_device(x), tn.synchronize):
    try:
        work()
    except tn.DriverError as error:
        print(error)
"""
    status, out, err = python("-c", script, CUDA_VISIBLE_DEVICES="", TENORITE_DEVICE="gpu")
    assert (status, err) == (0, "")
    assert out.count("need no GPU") == 3
