"""Parquet files and folders of them, in memory or as Dask arrays."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from viewfuse._runtime.types import Array
from viewfuse.data.frames import texts
from viewfuse.data.join import Part
from viewfuse.errors import InputError, import_extra
from viewfuse.io import limits
from viewfuse.io.request import Labels, Request, option, stem
from viewfuse.io.tables.layout import HEAD_ROWS, Layout, find_id_column
from viewfuse.io.tables.sheet import Sheet, as_ids, as_labels, make_sheet, wanted_columns


def read_parquet(path: Path, request: Request) -> list[Sheet | Part]:
    with limits.reading(path, "a Parquet file"):
        files = sorted(pyarrow.dataset.dataset(path, format="parquet").files, key=_natural_order)
        dataset = pyarrow.dataset.dataset(files, format="parquet")
        names = dataset.schema.names
        n_rows = sum(file.metadata.num_rows for file in dataset.get_fragments())
        limits.check_shape((n_rows, len(names)), str(path))
        if not request.lazy:
            budget = limits.Budget(path)
            budget.add_array((n_rows, len(names)))
            for file in dataset.get_fragments():
                budget.add(sum(group.total_byte_size for group in file.row_groups))
        id_column, counters = _id_column(dataset, path, request)
        id_name = None if id_column is None else names[id_column]
        names = [name for name in names if name == id_name or name not in counters]
        if request.lazy:
            return [_lazy_part(dataset, names, id_name, path, request)]
        cells = dataset.to_table(columns=names).to_pandas(ignore_metadata=True)
    cells.index += 1
    layout = Layout(0, names, None if id_name is None else names.index(id_name))
    sheet = make_sheet(stem(path), path, str(path), cells, layout, request)
    ids = _range_ids(dataset, n_rows) if sheet.ids is None else sheet.ids
    return [replace(sheet, ids=ids, may_have_spacers=False)]


def _range_ids(dataset: Any, n_rows: int) -> Array | None:
    """pandas stores IDs such as 1, 2, 3 as a range in the metadata, not as a column."""
    for index in (dataset.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == n_rows and (index["name"] or ids != range(n_rows)):
                return texts(ids)
    return None


def _natural_order(name: str) -> str:
    """A key by which part.10 follows part.9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _id_column(dataset: Any, path: Path, request: Request) -> tuple[int | None, list[str]]:
    """The column of IDs, and the columns that only hold pandas' or Dask's row numbers."""
    schema = dataset.schema
    index = [
        c for c in (schema.pandas_metadata or {}).get("index_columns", []) if c in schema.names
    ]
    counters = [
        name
        for name in index
        if name == "__null_dask_index__" and pa.types.is_integer(schema.field(name).type)
    ]
    index = [name for name in index if name not in counters]
    if index and request.id_column not in [*schema.names, "none"]:
        return schema.names.index(index[0]), counters
    counters += [name for name in index if name.startswith("__index_level_")]
    head = dataset.head(HEAD_ROWS, batch_size=HEAD_ROWS, fragment_readahead=1, batch_readahead=1)
    columns = [["" if v is None else str(v) for v in column.to_pylist()] for column in head.columns]
    rows = list(zip(*columns, strict=True))
    return find_id_column(schema.names, rows, str(path), request), counters


def _lazy_part(
    dataset: Any, names: list[str], id_name: str | None, path: Path, request: Request
) -> Part:
    """A Dask array with a chunk for each row group. Only the IDs and the truth are loaded."""
    dask, dask_array = import_extra("dask", "dask"), import_extra("dask.array", "dask")
    if request.transposes(path, stem(path)):
        raise InputError(f"{path} cannot be transposed when read with {option('lazy')}. Drop one.")

    def column(name: str) -> pd.Series:
        return dataset.to_table(columns=[name]).column(0).to_pandas()

    ids = _range_ids(dataset, dataset.count_rows()) if id_name is None else as_ids(column(id_name))
    for name in request.offer("truth", names):
        request.labels.append(Labels(as_labels(column(name)), ids, str(path)))
    features = texts([name for name in names if name != id_name])
    features = features[wanted_columns(features, str(path), request)]
    kinds = {name: dataset.schema.field(name).type for name in features}
    for name, kind in kinds.items():
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()):
            raise InputError(
                f"In {path}, column {name!r} holds {kind}, and {option('lazy')} reads numbers "
                f"only. Encode it as numbers, or name it in {option('exclude')}."
            )
    dtype = np.float32 if set(kinds.values()) == {pa.float32()} else np.float64
    load = dask.delayed(_row_group, pure=False)
    chunks = [
        dask_array.from_delayed(
            load(str(Path(file.path).resolve()), group.id, list(features), dtype),
            (group.num_rows, len(features)),
            dtype,
        )
        for file in dataset.get_fragments()
        for group in file.row_groups
        if group.num_rows
    ]
    return Part(stem(path), str(path), dask_array.concatenate(chunks), ids, features)


def _row_group(file: str, group: int, columns: list[str], dtype: type) -> Any:
    with limits.reading(Path(file), "a Parquet file"), pyarrow.parquet.ParquetFile(file) as opened:
        table = opened.read_row_group(group, columns, use_threads=False)
        return np.column_stack([np.asarray(table[name].to_numpy(), dtype) for name in columns])
