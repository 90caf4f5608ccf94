"""Large data: against scikit-learn, growth with the rows, single cells, Dask and the GPU."""

import argparse
import logging
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse

import viewfuse as vf
from benchmarks.common import print_table, timed
from benchmarks.isolated import contest
from viewfuse.datasets import make_views

K = 20


def measure(n, tools):
    views = make_views(n, K)
    with contest(views.tables, views.truth) as run:
        size = sum(table.nbytes for table in views.tables) / 2**20
        del views
        return [
            min((run(tool) for _ in range(2)), key=lambda r: r["seconds"]) for tool in tools
        ], size


def million():
    tools = "ViewFuse", "k-means"
    results, size = measure(1_000_000, tools)
    rows = (
        (
            tool,
            r["accuracy"],
            r["seconds"],
            r["seconds"] / results[0]["seconds"],
            f"{r['megabytes'] / size:.2f}",
        )
        for tool, r in zip(tools, results, strict=True)
    )
    header = ["Tool", "Accuracy", "Seconds", "Times ViewFuse's", "Peak memory / input"]
    print_table("A million samples", header, rows)


def growth():
    def rows():
        for n, tools in ((100_000, ["ViewFuse"]), (20_000, ["MVDALENMF", "LRELAMVSC", "MVCGE"])):
            for tool, small, large in zip(
                tools, measure(n, tools)[0], measure(10 * n, tools)[0], strict=True
            ):
                ratios = (large[key] / small[key] for key in ("seconds", "megabytes"))
                yield tool, f"{n:,} to {10 * n:,}", large["accuracy"], large["seconds"], *ratios

    header = ["Method", "Samples", "Accuracy", "Seconds", "Time grows by", "Peak memory grows by"]
    print_table("Ten times the rows", header, rows())


def write_cells(path, n=200_000, genes=20_000, reads=1000):
    """Counts of genes and of 100 proteins for K cell types. Returns the bytes that they take."""
    import anndata
    import mudata

    rng = np.random.default_rng(0)
    types = rng.integers(K, size=n)
    profiles = rng.lognormal(0, 1.5, genes) * rng.lognormal(0, 0.5, (K, genes))
    columns = np.empty((n, reads), np.int32)
    for kind, profile in enumerate(profiles):
        size = (types == kind).sum(), reads
        columns[types == kind] = rng.choice(genes, size, p=profile / profile.sum())
    parts = (
        np.ones(n * reads, np.float32),
        columns.ravel(),
        np.arange(n + 1, dtype=np.int32) * reads,
    )
    rna = sparse.csr_matrix(parts, shape=(n, genes))
    rna.sum_duplicates()
    protein = rng.poisson(rng.lognormal(2, 1, (K, 100))[types]).astype(np.float32)
    cells = mudata.MuData({"rna": anndata.AnnData(rna), "protein": anndata.AnnData(protein)})
    cells.write(path)
    return rna.data.nbytes + rna.indices.nbytes + protein.nbytes


def cells():
    script = (
        "import atexit; from benchmarks.rivals import peak_megabytes;"
        "from viewfuse.cli import main; atexit.register(lambda: print(peak_megabytes())); main()"
    )
    with tempfile.TemporaryDirectory() as folder:
        size = write_cells(path := Path(folder, "cells.h5mu")) / 2**30
        command = [sys.executable, "-c", script, "cluster", path, "-o", Path(folder, "out")]
        output, seconds = timed(subprocess.check_output, command)
    peak = float(output.split()[-1]) / 1024
    header = ["Data, GB", "Peak, GB", "Above the data, GB", "Seconds"]
    print_table("200,000 cells, from h5mu to report", header, [(size, peak, peak - size, seconds)])


def cluster(n=1_500_000, worker_bytes=10**9):
    import dask.array
    from distributed import Client, LocalCluster

    views = make_views(n, K)
    expected, alone = timed(vf.ViewFuse(K).fit_predict, views)
    excess = sum(table.nbytes for table in views.tables) / (2 * worker_bytes)
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.zarr") for name in views.names]
        for table, path in zip(views.tables, paths, strict=True):
            dask.array.from_array(table, chunks=(25_000, -1), name=False).to_zarr(path)
        del views
        with (
            LocalCluster(
                n_workers=2, threads_per_worker=1, memory_limit=worker_bytes, **settings
            ) as workers,
            Client(workers),
        ):

            def row(label):
                labels, seconds = timed(
                    vf.ViewFuse(K).fit_predict, list(map(dask.array.from_zarr, paths))
                )
                return label, f"{vf.metrics.score(expected, labels)['ari']:.4f}", seconds

            rows = [("One process, in memory", "", alone), row("Two workers, from Zarr")]
            victim = psutil.Process(workers.workers[0].pid)
            threading.Timer(rows[1][2] / 2, victim.kill).start()
            rows.append(row("One worker killed half-way"))
            assert not victim.is_running()
    title = f"{n:,} samples, {excess:.2f} times the workers' memory limit"
    print_table(title, ["Run", "ARI against one process", "Seconds"], rows)


def gpu():
    def row(n):
        views = make_views(n, K)
        vf.ViewFuse(K, device="cuda").fit(views[:20_000])  # starting CUDA takes seconds
        labels, seconds = timed(vf.ViewFuse(K, device="cuda").fit_predict, views)
        expected, on_cpu = timed(vf.ViewFuse(K).fit_predict, views)
        return f"{n:,}", seconds, on_cpu, f"{vf.metrics.score(expected, labels)['ari']:.4f}"

    header = ["Samples", "GPU seconds", "CPU seconds", "ARI between them"]
    print_table("GPU", header, map(row, (1_000_000, 10_000_000)))


PARTS = {part.__name__: part for part in (million, growth, cells, cluster, gpu)}

if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--parts", choices=PARTS, nargs="+", default=list(PARTS)[:-1])
    for part in arguments.parse_args().parts:
        PARTS[part]()
