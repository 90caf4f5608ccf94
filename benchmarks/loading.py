"""Time `read_views` beside a plain `pandas.read_csv` on a wide and a tall CSV file."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from viewfuse.io.read import read_views

SHAPES = [(200, 20_000), (200_000, 200)]
REPEATS = 5


def write_table(path, n_samples, n_features):
    values = np.random.default_rng(0).normal(size=(n_features, n_samples)).round(6)
    columns = {"sample": [f"S{row}" for row in range(n_samples)]}
    columns |= {f"gene{column}": values[column] for column in range(n_features)}
    pyarrow.csv.write_csv(pa.table(columns), path)


def seconds(read, path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main():
    print("| Table | File | pandas | `read_views` | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for shape in SHAPES:
            write_table(path, *shape)
            # In turns, so that other load on the machine slows both alike.
            runs = [[seconds(f, path) for f in (pd.read_csv, read_views)] for _ in range(REPEATS)]
            plain, ours = np.min(runs, axis=0)
            print(
                f"| {shape[0]:,} x {shape[1]:,} | {path.stat().st_size / 1e6:.0f} MB "
                f"| {plain:.2f} s | {ours:.2f} s | {ours / plain:.2f} |"
            )


if __name__ == "__main__":
    main()
