"""``python -m cliqueml``."""

import sys

from cliqueml._cli import main

if __name__ == "__main__":
    sys.exit(main())
