"""The `kernvet` command."""

import sys
from collections.abc import Sequence

from kernvet.cli.exits import Status, guarded


def main(arguments: Sequence[str] | None = None) -> int:
    def program() -> Status:
        # Imported here so that Ctrl-C is quiet from the start.
        from kernvet.cli.commands import dispatch

        return dispatch(sys.argv[1:] if arguments is None else arguments)

    return guarded(program)


if __name__ == "__main__":
    sys.exit(main())
