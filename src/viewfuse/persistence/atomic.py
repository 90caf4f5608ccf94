"""Files appear whole or not at all, and replace earlier ones only when asked to."""

import secrets
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path

from viewfuse.errors import InputError

Paths = Sequence[str | PathLike[str]]


def check_free(path: Path, overwrite: bool, inputs: Paths = ()) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if not path.exists():
        return
    if any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is an input, and inputs are never changed. Choose another place.")
    if not overwrite:
        raise InputError(
            f"{path} exists already. Choose another place, or replace it with overwrite=True "
            "(--overwrite)."
        )


def check_folder(
    folder: Path,
    names: Collection[str],
    earlier: Collection[str],
    overwrite: bool,
    inputs: Paths = (),
) -> None:
    """Refuse to replace an `earlier` run's files unasked, and any other file at all."""
    with _explaining(folder):
        for name in dict.fromkeys([*names, *earlier]):
            path = folder / name
            check_free(path, overwrite or name not in earlier, inputs)
            if name not in earlier and (path.exists() or path.is_symlink()):
                raise InputError(
                    f"{path} exists already, and no earlier run recorded it as its own, so it is "
                    "never replaced. Move it, or choose another folder."
                )
        with _scratch(next(path for path in (folder, *folder.absolute().parents) if path.exists())):
            pass


@contextmanager
def staged(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it into place if the block succeeds."""
    check_free(path, overwrite)
    with _explaining(path), _scratch(path.parent) as scratch:
        yield (draft := scratch / path.name)
        draft.replace(path)


@contextmanager
def staged_folder(
    folder: Path, earlier: Callable[[], Collection[str]], overwrite: bool
) -> Iterator[Path]:
    """Yield a scratch folder. If the block succeeds, its files replace those of an earlier run.

    `earlier` names these. All of them go, so that two runs never mix. Other files stay.
    """
    with _explaining(folder), ExitStack() as undo:
        for path in reversed((folder, *folder.parents)):
            if not path.exists():
                path.mkdir(exist_ok=True)
                undo.callback(_remove_if_empty, path)
        with _scratch(folder) as drafts, _scratch(folder) as retired:
            yield drafts
            names = sorted(path.name for path in drafts.iterdir())
            replaced = earlier()  # asked only now, as another run may have finished meanwhile
            check_folder(folder, names, replaced, overwrite)
            moves = [(folder / name, retired / name) for name in replaced]
            _move_all(moves + [(drafts / name, folder / name) for name in names])
        undo.pop_all()


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Move the files that exist, and move them back if one fails or Ctrl-C comes between two."""
    with ExitStack() as undo:
        for source, target in moves:
            if source.exists():
                undo.callback(_move_back, source, target)
                source.replace(target)
        undo.pop_all()


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        target.replace(source)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """Not from `tempfile`, whose folders are private: on Windows, files moved out stay so."""
    scratch = folder / f".viewfuse-{secrets.token_hex(8)}"
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} could not be written: {error.strerror or error}. Check that its folder "
            "exists, is writable and has room."
        ) from error
