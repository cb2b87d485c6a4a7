"""From a Python call to a launch: kernels, argument binding, and compiling on demand.

`kernel[grid, block]` makes a `Launch` (launch.py), and calling that takes one of two paths.

- The full path (dispatch.py) binds the arguments (binding.py), asks the `Kernel` (kernel.py) for
  the variant that suits their signature, checks the launch, and submits it to a device.
- The fast path (fast_launch/) is a function that is generated after the full path has launched on
  a GPU. It repeats that launch for any call that would get the same decisions, in a few
  microseconds. It hands every other call to `Launch.on_miss`.
"""
