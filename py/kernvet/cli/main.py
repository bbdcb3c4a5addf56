"""The `kernvet` command."""

import sys
from collections.abc import Sequence

from kernvet.cli.exits import guarded


def main(arguments: Sequence[str] | None = None) -> int:
    def program() -> int:
        # Imported here so that Ctrl-C is quiet from the start.
        from kernvet.cli.head_start import start_workers
        from kernvet.frontends import artifacts

        if arguments is None:
            start_workers(sys.argv[1:])
            artifacts.keep_between_runs()
        from kernvet.cli.commands import dispatch

        return dispatch(sys.argv[1:] if arguments is None else arguments)

    return guarded(program)


if __name__ == "__main__":
    sys.exit(main())
