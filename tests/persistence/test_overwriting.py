"""`overwrite` replaces what an earlier run recorded as its own, and nothing else."""

import json
import os

import pytest

import viewfuse as vf
from viewfuse.persistence.atomic import staged
from viewfuse.report.ownership import (
    FIRST_RELEASE_FILES,
    RESULT_FILES,
    result_files,
    result_folder,
    write_summary,
)


def run(folder, names, text="ours"):
    with result_folder(folder, names, overwrite=True) as drafts:
        for name in set(names) - {"summary.json"}:
            (drafts / name).write_text(text)
        write_summary({"versions": {"viewfuse": "1"}, "title": None}, drafts)


def test_a_report_that_no_run_wrote_is_never_replaced(tmp_path):
    views = vf.datasets.make_views(60, 3)
    model = vf.ViewFuse(3).fit(views)
    vf.write_results(model, views, tmp_path, report=False)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(vf.InputError, match=r"report\.html.*never replaced"):
        vf.write_results(model, views, tmp_path, overwrite=True)
    vf.write_results(model, views, tmp_path, overwrite=True, report=False)
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize("name", ["report.html", "figure-map.svg"])
@pytest.mark.parametrize("text", ["ours", "mine"])  # of one size
def test_a_file_that_the_new_run_lacks_is_removed_only_if_unchanged(name, text, tmp_path):
    run(tmp_path, [*RESULT_FILES, name])
    (tmp_path / name).write_text(text)
    run(tmp_path, result_files(False))
    assert (tmp_path / name).exists() == (text == "mine")


@pytest.mark.parametrize("lacking", [["checksums"], ["checksums", "files"]])
def test_results_of_earlier_releases_are_still_replaced(lacking, tmp_path):
    run(tmp_path, FIRST_RELEASE_FILES)
    summary = json.loads((tmp_path / "summary.json").read_text())
    old = {key: value for key, value in summary.items() if key not in lacking}
    (tmp_path / "summary.json").write_text(json.dumps(old))
    run(tmp_path, RESULT_FILES, "newer")
    assert (tmp_path / "report.html").read_text() == "newer"


def test_scratch_folders_are_not_private(tmp_path, monkeypatch):
    """On Windows the mode 0o700 shuts others out of a folder's files, also once they are moved."""
    modes, mkdir = [], os.mkdir

    def recording(path, mode=0o777):
        modes.append(mode)
        mkdir(path, mode)

    monkeypatch.setattr(os, "mkdir", recording)
    with staged(tmp_path / "file", overwrite=False) as draft:
        draft.touch()
    run(tmp_path / "out", RESULT_FILES)
    assert set(modes) == {0o777}
    assert not list(tmp_path.rglob(".viewfuse-*"))
