import sys

from annreg.cli.main import main

sys.exit(main())
