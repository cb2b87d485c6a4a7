"""Analyses of a function's syntax tree, and hints for errors. Nothing here handles IR values."""
