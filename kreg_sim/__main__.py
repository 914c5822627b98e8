import sys

from kreg_sim.cli import command

if __name__ == "__main__":
    sys.exit(command())
