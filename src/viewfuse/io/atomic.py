"""Files appear whole or not at all, and replace earlier ones only when asked to."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from viewfuse.errors import InputError


def check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not overwrite:
        raise InputError(
            f"{path} exists already. Choose another place, or replace it with overwrite=True "
            "(--overwrite)."
        )


@contextmanager
def staged(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it into place if the block succeeds."""
    check_free(path, overwrite)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".viewfuse-") as folder:
            yield (draft := Path(folder, path.name))
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"{path} could not be written: {error.strerror or error}. Check that its folder "
            "exists, is writable and has room."
        ) from error
