import shlex

import pandas as pd
import pytest
from typer.testing import CliRunner

import viewfuse as vf
from viewfuse.cli.commands import app
from viewfuse.report import folder


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """rna.csv, protein.csv (which lacks ten samples) and truth.csv, in the working folder."""
    monkeypatch.chdir(tmp_path)
    views = vf.datasets.make_views(90, 3, (12, 6))
    ids = pd.Index([f"P{row}" for row in range(90)], name="sample")
    for name, table, first in zip(["rna", "protein"], views.tables, [0, 10], strict=True):
        pd.DataFrame(table, ids).add_prefix(f"{name}_")[first:].to_csv(f"{name}.csv")
    pd.Series(views.truth, ids, name="subtype").to_csv("truth.csv")
    return views


@pytest.fixture
def run(monkeypatch):
    """Run a command line and check its exit code. Drawing is slow, so it is skipped if unasked."""

    def run(line, code=0, draw=False):
        with monkeypatch.context() as patch:
            if not draw:
                patch.setattr(folder, "render", lambda *_: "")
                patch.setattr(folder, "render_explorer", lambda *_: "")
            result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
