import sys

from arcops.cli.main import main

if __name__ == "__main__":  # Worker processes import this module again where they are spawned.
    sys.exit(main(["lint", *sys.argv[1:]]))
