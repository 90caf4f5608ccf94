"""Which files in a folder are an earlier run's. Only those are ever replaced or removed."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from viewfuse.errors import InputError
from viewfuse.persistence.atomic import Paths, check_folder, staged_folder

SUMMARY = "summary.json"
PREDICTION_FILES = ("labels.csv", SUMMARY)
QUESTIONS = "questions.csv"  # which the user fills in
REPORT = "report.html"
EXPLORER = "explore.html"
FIRST_RELEASE_FILES = ("labels.csv", "markers.csv", SUMMARY, "model.npz", REPORT)
GENERATED_FILES = (*FIRST_RELEASE_FILES, EXPLORER)
RESULT_FILES = (*GENERATED_FILES, QUESTIONS)
ANNOTATED_FILES = ("annotated.h5ad", "annotated.h5mu")
BENCHMARK_FILES = ("runs.csv", "benchmark.csv", "benchmark.md", "benchmark.tex")
FIGURE_FILE = re.compile(r"figure-[\w-]+\.(pdf|svg)")
COMPARISON_FILES = ("comparison.csv", "comparison_labels.csv")


def result_files(has_report: bool, has_explorer: bool = True) -> list[str]:
    """Without the report there is no page at all."""
    is_wanted = {REPORT: has_report, EXPLORER: has_report and has_explorer}
    return [name for name in RESULT_FILES if is_wanted.get(name, True)]


def check_output(
    folder: str | PathLike[str], names: Collection[str], overwrite: bool, inputs: Paths = ()
) -> None:
    """Raise `InputError` now if `names` could not be written to `folder` after a long fit."""
    path = Path(folder)
    earlier = earlier_files(path, names)
    if QUESTIONS in names and earlier and QUESTIONS not in earlier and (path / QUESTIONS).exists():
        raise InputError(
            f"{path / QUESTIONS} may hold your answers, so it is never replaced. Move it, or "
            "choose another folder."
        )
    check_folder(path, names, earlier, overwrite, inputs)


@contextmanager
def result_folder(
    folder: str | PathLike[str], names: Collection[str], overwrite: bool
) -> Iterator[Path]:
    """Yield a scratch folder for `names`, which then replace an earlier run's files."""
    path = Path(folder)
    with staged_folder(path, lambda: earlier_files(path, names), overwrite) as drafts:
        yield drafts


def write_summary(summary: dict[str, Any], drafts: Path) -> None:
    """Write the summary last, with each other file's size and checksum as this run's record."""
    files = sorted(drafts.iterdir())
    summary["files"] = {path.name: path.stat().st_size for path in files}
    summary["checksums"] = {path.name: _checksum(path) for path in files}
    text = json.dumps(summary, indent=2, allow_nan=False)
    (drafts / SUMMARY).write_text(text + "\n", encoding="utf-8")


def earlier_summary(folder: Path) -> dict[str, Any]:
    """The folder's summary.json if viewfuse wrote it, and else nothing."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        return dict(summary) if "viewfuse" in summary["versions"] else {}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def earlier_files(folder: Path, names: Collection[str]) -> list[str]:
    """The files that a run which writes `names` replaces or removes."""
    if SUMMARY not in names:  # comparisons have no summary, and their files vouch for each other
        return list(names) if all((folder / name).exists() for name in names) else []
    summary = earlier_summary(folder)
    if "model.npz" not in names and (folder / "model.npz").exists():
        raise InputError(
            f"{folder} holds a fitted model and its results, which predictions never replace. "
            "Choose another folder."
        )
    if not summary:
        return []
    if "files" not in summary:  # the first release kept no record, and always wrote the same files
        is_fit = "title" in summary
        written = FIRST_RELEASE_FILES if is_fit else PREDICTION_FILES
        return [name for name in written if name in names]
    own = (*RESULT_FILES, *ANNOTATED_FILES)
    recorded = [name for name in summary["files"] if name in own or FIGURE_FILE.fullmatch(name)]
    renewed = [name for name in recorded if name in GENERATED_FILES and name in names]
    # Any other file that has changed since may hold the user's own work.
    unchanged = [n for n in recorded if n not in renewed and _is_unchanged(folder / n, summary)]
    return sorted({SUMMARY, *renewed, *unchanged})


def _is_unchanged(path: Path, summary: dict[str, Any]) -> bool:
    if not path.is_file() or path.stat().st_size != summary["files"][path.name]:
        return False
    return "checksums" not in summary or summary["checksums"].get(path.name) == _checksum(path)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
