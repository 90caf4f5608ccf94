"""Covariates and validation from the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import viewfuse as vf
from viewfuse.cli.commands import app


def test_a_model_is_adjusted_and_then_validated_with_survival(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    truth, purity = rng.integers(3, size=300), rng.random(300)
    genes = rng.normal(0, 0.6, (3, 60))[truth] + np.outer(purity, rng.normal(0, 6, 60))
    ids = pd.Index([f"p{row}" for row in range(300)], name="id")
    table = pd.DataFrame(genes + rng.normal(size=genes.shape), ids).add_prefix("g")
    time = rng.exponential(3.0**truth)
    monkeypatch.chdir(tmp_path)
    table.assign(purity=purity)[:180].to_csv("first.csv")
    table.assign(purity=purity)[180:].to_csv("second.csv")
    pd.DataFrame({"time": time, "event": 1}, ids).to_csv("outcomes.csv")

    def run(command):
        result = CliRunner().invoke(app, command.split())
        assert result.exit_code == 0, result.output
        return result.output

    run("cluster first.csv -k 3 --adjust-for purity --no-report -o fit")
    output = run("predict fit second.csv --adjust-for purity --survival outcomes.csv -o new")
    labels = pd.read_csv("new/labels.csv")
    assert vf.metrics.score(truth[180:], labels["cluster"])["ari"] > 0.95
    assert labels["novelty"][labels["novel"]].min() > labels["novelty"][~labels["novel"]].max()
    found = json.loads((tmp_path / "new/summary.json").read_text())["validation"]
    assert min(found["in_group_proportion"], found["agreement"]) > 0.9
    expected = vf.survival(labels["cluster"], time[180:], np.ones(120)).p_value
    assert found["survival_p_value"] == pytest.approx(expected)
    assert "In-group proportion" in output
