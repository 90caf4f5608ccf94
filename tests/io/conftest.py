import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=(12, 3)).round(3)
    ids = pd.Index([f"P-{row}" for row in range(12)], name="sample")
    return pd.DataFrame(values, ids, ["alpha", "beta", "gamma"])


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return name

    return write
