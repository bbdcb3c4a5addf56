import sys

from kernvet.cli.main import main

sys.exit(main())
