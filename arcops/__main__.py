import sys

from arcops.cli.main import main

sys.exit(main())
