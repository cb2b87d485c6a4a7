"""The folder in which compiled code outlasts a process. Nothing here raises if the disk fails."""
