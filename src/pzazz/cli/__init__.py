"""The command line. Commands import the package only when they run, so that --help is quick."""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    """Set the process up, and run the command that its arguments name."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # pzazz runs threads of its own
    # Exit by an exception, so that unfinished files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Importing makes a million objects that never die. Searching them for garbage costs a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from pzazz.cli.commands import cli

    cli(prog_name="pzazz")
