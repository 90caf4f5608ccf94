"""A block of rows as one object, and the driver that runs a function over all blocks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from viewfuse._runtime.chunks import lazy_rows
from viewfuse._runtime.rows import map_rows
from viewfuse._runtime.types import Array, Sparse, Table
from viewfuse.data.container import Views


class Block(NamedTuple):
    """Consecutive rows of a `Views`, in memory."""

    tables: tuple[Table, ...]
    present: Array
    batch: Array | None
    coordinates: Array | None
    graphs: tuple[Sparse, ...] | None  # from these rows to all samples, so that no link is lost
    covariates: Array | None = None


def map_blocks(
    function: Callable[[Block], Any],
    views: Views,
    block_rows: int | None = None,
    examples: Sequence[Array] | None = None,
    covariates: Array | None = None,
) -> Any:
    """Call `function` on each block, on threads or on Dask, and stack the arrays it returns.

    Given `examples` of those arrays, nothing is computed yet, and the results are Dask arrays.
    """
    whole = Block(
        views.tables, views.present, views.batch, views.coordinates, views.graphs, covariates
    )
    # The row drivers take a flat list of tables. `layout` says where each field went.
    flat: list[Table] = []
    layout: list[int | slice | None] = []
    for field in whole:
        if field is None:
            layout.append(None)
        elif isinstance(field, tuple):
            layout.append(slice(len(flat), len(flat) + len(field)))
            flat.extend(field)
        else:
            layout.append(len(flat))
            flat.append(field)
    driver = partial(map_rows, partial(_call_on_block, function, layout), block_rows=block_rows)
    return driver(*flat) if examples is None else lazy_rows(driver, examples, *flat)


def _call_on_block(
    function: Callable[[Block], Any], layout: list[int | slice | None], *flat: Table
) -> Any:
    return function(Block._make(None if place is None else flat[place] for place in layout))
