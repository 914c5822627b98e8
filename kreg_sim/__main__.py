import sys

from kreg_sim.cli import main

if __name__ == "__main__":
    sys.exit(main())
