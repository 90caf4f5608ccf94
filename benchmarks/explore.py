"""What explore.html adds to a run, in time and in bytes, and whether it keeps a rare cluster."""

import json
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import print_table, timed
from viewfuse.datasets import make_views

K = 8
RARE_SHARE = 0.005
INPUTS = [  # samples, the widths of the views, and repeats
    (300, (16, 32), 3),
    (1_000_000, (16, 32), 3),
]
# Two runs differ by more than the page takes, so it is timed inside one.
TIMED_RUN = """
import time
from viewfuse.cli import main
from viewfuse.report import folder

def render_explorer(*arguments, render=folder.render_explorer):
    start = time.perf_counter()
    page = render(*arguments)
    print("The page took", time.perf_counter() - start)
    return page

folder.render_explorer = render_explorer
main()
"""


def write_input(folder, n, widths):
    proportions = [(1 - RARE_SHARE) / (K - 1)] * (K - 1) + [RARE_SHARE]
    views = make_views(n, K, widths, proportions=proportions)
    ids = pd.Index([f"cell-{row:07}" for row in range(n)], name="id")
    for view, table in enumerate(views.tables):
        frame = pd.DataFrame(table, ids).add_prefix(f"view{view}_")
        if n < 10_000:
            frame.to_csv(folder / f"view{view}.csv")
        else:
            frame.to_parquet(folder / f"view{view}.parquet")
    return sorted(path.name for path in folder.iterdir())


def measure(folder, n, widths, repeats):
    files = write_input(folder, n, widths)

    def seconds():
        command = [sys.executable, "-c", TIMED_RUN, "cluster", *files, "-o", "out", "--overwrite"]
        run = partial(subprocess.check_output, cwd=folder, stderr=subprocess.DEVNULL)
        output, whole = timed(run, command)
        page = float(re.search(rb"The page took (\S+)", output)[1])
        return whole - page, page

    rest, page_seconds = np.median([seconds() for _ in range(repeats)], axis=0).tolist()
    page = (folder / "out" / "explore.html").read_bytes()
    data = json.loads(re.search(b'id="data">(.*?)</script>', page)[1])
    finest = data["levels"][-1]
    fewest = min(map(finest["ofSample"].count, finest["clusters"]))
    times = rest, f"{page_seconds:.2f}", f"{page_seconds / rest:.1%}"
    return f"{n:,}", *times, len(page) / 1e6, f"{len(data['ids']):,}", fewest


def rows():
    for each in INPUTS:
        with tempfile.TemporaryDirectory() as scratch:
            yield measure(Path(scratch), *each)


if __name__ == "__main__":
    header = (
        "Samples",
        "Seconds of the rest",
        "Of the page",
        "Added",
        "MB",
        "Drawn",
        "Fewest of a cluster",
    )
    print_table("The page to explore", header, rows())
