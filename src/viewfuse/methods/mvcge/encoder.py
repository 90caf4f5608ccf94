"""How MVCGE embeds a new sample: rebuild it from training samples, and mix their rows of H."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from viewfuse._linalg.dense import unit_rows
from viewfuse._linalg.products import project
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Table, as_dense
from viewfuse.graph.affinity import from_lists
from viewfuse.methods.core.predictor import Rows
from viewfuse.methods.mvcge.graph import BLOCK_ROWS, express, mean_graph, shortlist
from viewfuse.methods.mvcge.kernels import GaussianKernel, GivenKernel
from viewfuse.preprocess import Preparation


@dataclass(frozen=True)
class KernelEncoder:
    kernels: tuple[GaussianKernel | GivenKernel, ...]
    preparations: tuple[Preparation, ...]  # none for given kernels
    columns: Array | None  # for given kernels, the column of each training sample
    weights: Array
    ridge: float
    n_neighbors: int
    indicators: Array  # H

    def __call__(self, rows: Rows) -> Array:
        shares = rows.shares(self.weights) * np.float32(self.weights.sum())
        return map_rows(self._embed, shares, *rows.tables, block_rows=BLOCK_ROWS)

    def _embed(self, shares: Array, *tables: Table) -> Array:
        if self.columns is None:
            queries = [scale(table) for scale, table in zip(self.preparations, tables, strict=True)]
        else:
            queries = dense_columns(tables, self.columns)
        count, pairs = self.n_neighbors, zip(self.kernels, queries, strict=True)
        found = np.stack([kernel.nearest(rows, count) for kernel, rows in pairs], axis=1)
        # An absent view proposes the same candidates as one that the sample has.
        has, stand_in = shares > 0, found[np.arange(len(found)), shares.argmax(axis=1)]
        pooled = np.where(has[:, :, None], found, stand_in[:, None]).reshape(len(found), -1)
        lists, to, among = shortlist(self.kernels, queries, pooled, has, count)
        zeros = np.zeros(lists.shape, np.float32)
        values = express(self.ridge, to, among, shares, zeros, zeros)[0]
        return unit_rows(project(from_lists(lists, values, len(self.indicators)), self.indicators))


@dataclass(frozen=True)
class GraphEncoder:
    """For given graphs: a new sample comes as its links to the training samples."""

    columns: Array
    indicators: Array

    def __call__(self, rows: Rows) -> Array:
        graphs = [table[:, self.columns] for table in rows.tables]
        links = mean_graph(graphs, rows.shares(np.ones(len(graphs))))
        return unit_rows(project(links, self.indicators))


def dense_columns(tables: Sequence[Table], columns: Array) -> list[Array]:
    dense = (as_dense(table[:, columns]) for table in tables)
    return [np.nan_to_num(np.ascontiguousarray(table, np.float32)) for table in dense]
