"""``python -m cliqueml``."""

import sys

from cliqueml._cli import run

if __name__ == "__main__":
    sys.exit(run())
