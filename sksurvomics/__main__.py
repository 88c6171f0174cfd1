"""``python -m sksurvomics``."""

import sys

from sksurvomics.cli import main

if __name__ == "__main__":
    sys.exit(main())
