"""What a function's syntax tree says, before any value is known."""
