import sys

from tenorite.cli import main

sys.exit(main())
