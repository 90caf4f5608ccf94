import logging.handlers
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest
import zarr
from distributed import LocalCluster
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import viewfuse as vf
from viewfuse.report import folder

CLUSTER = "cluster rna.csv protein.csv -k 3 -o out"


@pytest.fixture
def before_fit(monkeypatch):
    def before_fit(action):
        fit = vf.ViewFuse.fit
        monkeypatch.setattr(vf.ViewFuse, "fit", lambda *given: (action(), fit(*given))[1])

    return before_fit


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "viewfuse", "cluster", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--k-range" in result.stdout
    assert "typer" in result.stderr
    assert "numpy" not in result.stderr


def test_version(run):
    assert run("--version").stdout == f"viewfuse {vf.__version__}\n"


def test_threads_are_limited(run, before_fit):
    seen = []
    before_fit(lambda: seen.extend(library["num_threads"] for library in threadpool_info()))
    run(f"{CLUSTER} --threads 1")
    assert set(seen) == {1}


@pytest.mark.filterwarnings("default::UserWarning")
def test_a_warning_is_one_line_of_stderr(run, before_fit):
    before_fit(lambda: warnings.warn("Take care.", stacklevel=1))
    assert run(f"{CLUSTER} --quiet").stderr == "Warning: Take care.\n"


def test_progress_does_not_reach_the_root_logger(run, monkeypatch):
    handler = logging.handlers.BufferingHandler(10_000)
    monkeypatch.setattr(logging.root, "handlers", [handler])
    run(CLUSTER)
    assert not handler.buffer


def test_a_terminal_shows_progress_and_then_erases_it(run, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    shown = run(CLUSTER).stderr
    assert "Writing to out" in shown
    assert shown.endswith("\x1b[2K")


def test_ctrl_c_while_writing_leaves_nothing(run, monkeypatch):
    monkeypatch.setattr(folder, "save", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    assert run(f"{CLUSTER} --quiet", code=130).stderr == "Interrupted.\n"
    assert not Path("out").exists()


def test_a_scheduler_does_the_work(run, data, tmp_path):
    for name, table in zip(data.names, data.tables, strict=True):
        zarr.array(table, chunks=(30, 6), store=str(tmp_path / f"{name}.zarr"))
    files = f"'{tmp_path}/view0.zarr' '{tmp_path}/view1.zarr'"
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=False, protocol="tcp", **settings) as cluster:
        run(f"cluster {files} -k 3 -o out --scheduler {cluster.scheduler_address}", draw=True)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0
    assert_array_equal(pd.read_csv("out/labels.csv")["cluster"], vf.ViewFuse(3).fit(data).labels_)


def test_help_leads_with_a_few_options_and_has_headings_for_the_rest(run):
    first, rest = run("cluster --help").stdout.split("\nThe fit:\n")
    assert "--clusters" in first
    assert first.count(" --") <= 10
    assert "--device" in rest.split("\nHardware:\n")[1]
