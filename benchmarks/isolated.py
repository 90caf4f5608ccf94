"""Run tools in fresh processes, so that each has its own peak memory and can be timed out."""

import json
import pickle
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import viewfuse as vf
from benchmarks import rivals


@contextmanager
def contest(tables, truth, peers=sys.executable, timeout=None):
    """Yield `run(tool)`: its scores in %, seconds and peak megabytes, or why there are none."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tables.pickle")
        with path.open("wb") as file:
            pickle.dump(list(tables), file, protocol=5)

        def run(tool, seed=0):
            python = sys.executable if tool in rivals.OURS else peers
            command = [python, rivals.__file__, tool, path, str(len(np.unique(truth))), str(seed)]
            try:
                subprocess.run(command, capture_output=True, timeout=timeout, check=True)
            except subprocess.TimeoutExpired:
                return {"failure": f"over {timeout:g} s"}
            except subprocess.CalledProcessError as error:
                print(tool, error.stderr.decode().strip().rpartition("\n")[2], file=sys.stderr)
                return {"failure": "error"}
            scores = vf.metrics.score(truth, np.load(path.with_name("labels.npy")))
            result = json.loads(path.with_name("result.json").read_text())
            return result | {measure: 100 * value for measure, value in scores.items()}

        yield run
