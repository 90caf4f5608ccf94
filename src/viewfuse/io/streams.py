"""The bytes of a text file, unpacked if its name says that it is compressed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from viewfuse.io.limits import Budget
from viewfuse.io.request import COMPRESSED

BLOCK_BYTES = 2**22


def open_bytes(path: Path) -> Any:
    return pa.input_stream(str(path), compression=COMPRESSED.get(path.suffix.lower()))


def counted_blocks(budget: Budget) -> Iterator[bytes]:
    """The budget's file in blocks, for as long as it stays within the limits."""
    with open_bytes(budget.path) as stream:
        while block := stream.read(BLOCK_BYTES):
            budget.add(len(block))
            yield block
