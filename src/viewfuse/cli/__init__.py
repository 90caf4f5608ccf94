"""The command line. Commands import the library inside their bodies, so `--help` is instant."""

import signal

from viewfuse.cli.commands import app


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a job's time limit cleans up too
    app(prog_name="viewfuse")
