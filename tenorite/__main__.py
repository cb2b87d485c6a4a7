"""Runs the command line, as `python -m tenorite`."""

import sys

from tenorite.cli import main

sys.exit(main())
