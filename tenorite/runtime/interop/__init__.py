"""Other libraries' arrays, and the protocols by which they see ours."""
