"""`python -m causalseq` is the command line."""

import sys

from causalseq.cli import main

if __name__ == "__main__":
    sys.exit(main())
