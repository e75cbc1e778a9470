"""The process of `onepass` and of `python -m onepass`."""

import gc
import sys


def run() -> int:
    """Run the command line. Collecting garbage at its start and end would slow a short run."""
    gc.disable()
    from .cli import main

    gc.freeze()
    gc.enable()
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(run())
