"""Progress goes to the logger "viewfuse", at level INFO; the command line shows it."""

import logging
from collections.abc import Iterator

log = logging.getLogger("viewfuse")


def steps(task: str, count: int) -> Iterator[int]:
    """Count from 0, like `range`, and log each step."""
    for step in range(count):
        log.info("%s: %d of %d", task, step + 1, count)
        yield step
