"""Run a function on each chunk of rows of Dask arrays, wherever that chunk lives."""

import operator
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from viewfuse._runtime.types import Array, Table


def is_dask(table: Table) -> bool:
    return hasattr(table, "__dask_graph__")


def map_chunks(function: Callable[..., Any], *tables: Table) -> list[Any]:
    """What `function(*chunks)` returns for each chunk of rows. A table may also be in memory."""
    import dask

    return list(dask.compute(*_tasks(function, tables)))


def lazy_rows(
    function: Callable[..., tuple[Array, ...]], examples: Sequence[Array], *tables: Table
) -> tuple[Table, ...]:
    """The stacked results as Dask arrays, whose rows are like those of the `examples`."""
    import dask.array

    tasks = _tasks(function, tables)

    def stacked(position: int, example: Array) -> Table:
        shapes = ((size, *example.shape[1:]) for size in _row_chunks(tables))
        pairs = zip(tasks, shapes, strict=True)
        chunks = [dask.array.from_delayed(t[position], shape, example.dtype) for t, shape in pairs]
        return dask.array.concatenate(chunks)

    return tuple(stacked(*each) for each in enumerate(examples))


def look_up(table: Array, positions: Table) -> Table:
    """`table[positions]`, which stays lazy if the positions are.

    Zarr cannot store objects, so names that stay lazy become strings, with "" for None.
    """
    if not is_dask(positions):
        return table[positions]
    if table.dtype == object:
        table = np.array([name or "" for name in table], np.dtypes.StringDType())
    return lazy_rows(lambda chunk: (table[chunk],), [table], positions)[0]


def _row_chunks(tables: Sequence[Table]) -> tuple[int, ...]:
    return tuple(max(filter(is_dask, tables), key=lambda table: table.size).chunks[0])


def _tasks(function: Callable[..., Any], tables: Sequence[Table]) -> list[Any]:
    import dask

    row_chunks = _row_chunks(tables)
    bounds = np.cumsum([0, *row_chunks])

    def chunks(table: Table) -> list[Any]:
        if is_dask(table):
            whole_axes = [-1] * (table.ndim - 1)
            return list(table.rechunk((row_chunks, *whole_axes)).to_delayed().ravel())
        return [table[start:stop] for start, stop in pairwise(bounds)]

    shared = dask.delayed(function, traverse=False)  # sent once, not with each chunk
    by_chunk = zip(*map(chunks, tables), strict=True)
    return [dask.delayed(operator.call)(shared, *blocks) for blocks in by_chunk]
