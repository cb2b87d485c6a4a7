"""The `tile-pipeline` pass, which overlaps copies and products. See docs/tile_pipelines.md.

A copy that TMA can make goes through a ring of stages. A producer warp refills them if it can, and
otherwise the block's first thread does. Any other copy is by `cp.async`, in a ring that a barrier
in each trip protects.

    loop          tries a producer, and else chooses what each loop prefetches
    feeds         the copies that each trip makes
    trips, exits  a loop's counters for any of its trips, and edits at its edges
    by_producer, by_tma, by_groups   the three kinds of ring
    slicing, queues, multicast       a producer's code, its rings, and what it shares
    overlap, deferral                products that run on while the threads compute
"""
