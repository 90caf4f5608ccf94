"""What surrounds every command: progress, warnings, errors, threads and a Dask client."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from viewfuse.cli.options import Machine, Reading
from viewfuse.errors import InputError, NoStructureWarning, import_extra
from viewfuse.progress import log
from viewfuse.report.wording import printable

if TYPE_CHECKING:
    from viewfuse.data import Views

LOG_SECONDS = 5.0  # in a pipe, at most one line of progress in this time
CONNECT_SECONDS = 10
INTERRUPTED = 130


class Session(logging.Handler):
    """Shows the library's log on stderr: as one changing line on a terminal, else sparingly."""

    def __init__(self, machine: Machine) -> None:
        from rich.console import Console

        super().__init__()
        self.machine = machine
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self.status = self.console.status("Starting")
        self.stack = ExitStack()
        self._next_line = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        from rich.text import Text

        if self.console.is_interactive:
            self.status.update(Text(printable(record.getMessage(), 200)))
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + LOG_SECONDS
            self.note(record.getMessage())

    def say(self, line: str, style: str = "") -> None:
        self.console.print(printable(line), style=style, soft_wrap=True)

    def note(self, line: str) -> None:
        if not self.machine.quiet:
            self.say(line)

    def read(self, files: list[Path], reading: Reading, like: Any = None) -> "Views":
        """Read the files, and say what they hold before the work begins."""
        from viewfuse.cli.display import input_lines
        from viewfuse.io.read import read_views
        from viewfuse.report.describe import describe_views

        keywords = reading.keywords()
        keywords["lazy"] = reading.lazy or self.machine.scheduler is not None
        if reading.lazy and self.machine.threads:
            limit = import_extra("dask.config", "dask").set(num_workers=self.machine.threads)
            self.stack.enter_context(limit)
        views = read_views(*files, like=like, **keywords)
        for line in input_lines(describe_views(views)):
            self.note(line)
        return views

    def without(self, files: list[Path], outcomes: Path) -> list[Path]:
        """`*.csv` may take in the survival table, and as a view it would make its own finding."""
        kept = [file for file in files if file.resolve() != outcomes.resolve()]
        if not kept:
            raise InputError(f"{outcomes} is the only input. Keep survival in a file of its own.")
        if len(kept) < len(files):
            self.note(f"Note: {outcomes} holds the survival data, so it is not a view.")
        return kept

    def warn(self, message: Any, *_: Any, **__: Any) -> None:
        self.say(f"Warning: {' '.join(str(message).splitlines())}", "yellow")


@contextmanager
def session(machine: Machine) -> Iterator[Session]:
    """End bad input with one message, and Ctrl-C quietly."""
    current = Session(machine)
    try:
        with current.stack as stack:
            stack.enter_context(warnings.catch_warnings())
            warnings.showwarning = current.warn
            warnings.simplefilter("ignore", NoStructureWarning)  # the result leads with it
            if not machine.quiet:
                _show_progress(current, stack)
            _claim_machine(machine, stack)
            yield current
    except (InputError, OSError) as error:
        current.say(f"Error: {' '.join(str(error).splitlines())}", "red")
        raise typer.Exit(1) from error
    except MemoryError as error:
        current.say("Error: Out of memory. Try a lower --param max_samples=N, or --lazy.", "red")
        raise typer.Exit(1) from error
    except KeyboardInterrupt as error:
        current.say("Interrupted.")
        raise typer.Exit(INTERRUPTED) from error
    if hasattr(sys.stdout, "reconfigure"):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")


def _show_progress(current: Session, stack: ExitStack) -> None:
    stack.callback(log.setLevel, log.level)
    stack.callback(log.removeHandler, current)
    stack.callback(setattr, log, "propagate", log.propagate)
    log.propagate = False  # mudata sets up a root handler, which would print every step
    log.setLevel(logging.INFO)
    log.addHandler(current)
    if current.console.is_interactive:
        stack.enter_context(current.status)


def _claim_machine(machine: Machine, stack: ExitStack) -> None:
    from threadpoolctl import threadpool_limits

    from viewfuse._runtime.device import use_device
    from viewfuse.fitting.parameters import one_of

    one_of("cpu", "cuda").check("--device", machine.device)
    with use_device(machine.device):  # it refuses a missing GPU, and loads what must be limited
        stack.enter_context(threadpool_limits(machine.threads))
    if machine.scheduler is not None:
        client = import_extra("distributed", "dask").Client
        try:
            stack.enter_context(client(machine.scheduler, timeout=CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {machine.scheduler!r}. Give the address that "
                "`dask scheduler` prints, such as tcp://HOST:8786."
            ) from error
