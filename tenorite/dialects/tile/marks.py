"""The attributes by which the frontend tells `tile-inline` more about an op. It removes them."""

INFERRED_AXIS = "tile.inferred_axis"
"""On a `mir.reshape`, the axis whose size the kernel gave as -1."""

SHARES_BYTES = "tile.shares_bytes"
"""On an op that computes part of `t.view(dtype)`, which in NumPy shares its bytes with `t`."""

REPLACES_ATOMICS = "tile.replaces_atomics"
"""On a `tile.write` that adds. It replaces the map before it if the old values are not used."""
