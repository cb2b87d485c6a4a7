"""What a compile reads from Python: the source of functions, and guards on host state.

The frontend compiles syntax trees, but Python keeps only bytecode. `source` is the entry point that
recovers a function's tree, and proves that it is the code that Python runs. It draws on:

- `file_sources`, which knows whether a file still has the text that was imported;
- `string_sources`, which keeps the text given to `exec`, `eval` and `compile`;
- `early_sources`, which recovers such text if it was compiled before `import tenorite`;
- `string_files`, which gives such text a file name, so that errors can quote it.

The first three are loaded by `import tenorite`, as they must watch what the program does next.
`annotation_scopes` then uses the tree to find the enclosing variables that Python did not capture.

A compile also reads globals, attributes and arrays. `guards` records each read, so that a launch
can check that the kernel is still valid, and `snapshots` says what counts as the same value.
`unpatched` protects the compiler's own reads from `mock.patch`.

Nothing here imports xDSL, because a cache hit uses this package.
"""
