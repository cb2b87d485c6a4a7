"""Each launch uses the context of its arrays' GPU, and a forked child uses none."""

import os

import numpy as np
import pytest
from harness import assert_same
from launching import copy, floats, fresh_copy, launches, refused, saxpy

import tenorite as tn


def test_a_launch_goes_to_its_arrays_gpu(two_gpus):
    kernel, first = fresh_copy(copy), tn.to_device(floats(4, 3))
    with tn.use_device("gpu:1"):
        second, stream = tn.to_device(first), tn.Stream()
    assert (first.device, second.device) == ("gpu:0", "gpu:1")
    assert_same(second.numpy(), floats(4, 3))
    for array in (second, first) * 3:
        kernel[1, 4](array, array)
        assert two_gpus.cuCtxGetCurrent()[1] == 1
    with stream:
        kernel[1, 4](second, second)
        kernel[1, 4](first, first)
        kernel[1, 4](floats(4), floats(4))
        assert tn.empty(1, tn.u8).device == "gpu:1"
    ours = 1, stream.handle
    assert [op.stream for op in launches(two_gpus)] == [(1, 0), (0, 0)] * 3 + [ours, (0, 0), ours]
    with refused("parameter 'source' is on gpu:0", "parameter 'target' is on gpu:1"):
        kernel[1, 4](first, second)
    with refused("the stream is on gpu:1"):
        kernel.configure(1, 4, stream=stream)(first, first)
    with refused("gpu:0", "gpu:1"), tn.Graph():
        kernel[1, 4](first, first)
        kernel[1, 4](second, second)


def in_a_fork(work):
    """What it returns, as text."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, str(work()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        text = pipe.read()
    os.waitpid(child, 0)
    return text


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("which", ["two_gpus", "gpu"])
def test_after_a_fork_the_gpu_is_refused_and_the_simulator_works(request, which):
    request.getfixturevalue(which)
    kernel, arrays = fresh_copy(saxpy), [tn.zeros(4, tn.f32), tn.zeros(4, tn.f32)]
    for _ in range(2):
        kernel[1, 4](1.0, *arrays)

    def work():
        refusals = 0
        for use in (lambda: kernel[1, 4](1.0, *arrays), arrays[0].numpy, tn.Stream, tn.synchronize):
            with pytest.raises(tn.DriverError, match=r"fork.*spawn"):
                use()
            refusals += 1
        arrays.clear()
        with tn.use_device("sim"):
            kernel[1, 4](2.0, floats(4), y := floats(4))
            tn.synchronize()
        return refusals, y.tolist()

    assert in_a_fork(work) == "(4, [3.0, 3.0, 3.0, 3.0])"
    assert not np.any(arrays[1].numpy())
