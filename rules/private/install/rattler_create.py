"""What `micromamba create` does, for machines without it. Runs in a private environment that has py-rattler."""

import argparse
import asyncio
import os
import sys
from pathlib import Path

import rattler


async def create(options: argparse.Namespace) -> None:
    print(f"Reading the index of {options.channel}", flush=True)
    records = await rattler.solve(
        [options.channel],
        options.specs,
        gateway=rattler.Gateway(cache_dir=options.cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"Installing {len(records)} packages ({megabytes:.0f} MB to download, unless cached)", flush=True)
    await rattler.install(
        records,
        options.prefix,
        cache_dir=options.cache / "pkgs",
        execute_link_scripts=False,
        alternative_target_prefix=options.relocate_prefix,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--channel", required=True)
    parser.add_argument("--relocate-prefix")
    parser.add_argument("specs", nargs="+")
    try:
        asyncio.run(create(parser.parse_args()))
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # rattler's errors share no narrower base class.
        print(error, file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # rattler's threads can crash the interpreter as it shuts down, after the work is done.
    os._exit(main())
