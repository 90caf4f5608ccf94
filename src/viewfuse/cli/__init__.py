"""The command line. Commands import the library inside their bodies, so `--help` is instant."""

import atexit
import gc
import signal

from viewfuse.cli.commands import app


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a job's time limit cleans up too
    # Searching our large imports for garbage, also at exit, would take a sixth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    app(prog_name="viewfuse")
