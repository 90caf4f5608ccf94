"""Parquet files and folders of them, partitioned or not, in memory or as Dask arrays."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from viewfuse._runtime.types import Array
from viewfuse.data.columns.parsing import only_counts, texts
from viewfuse.data.ids import HEAD_ROWS
from viewfuse.data.join import Part
from viewfuse.errors import InputError, import_extra, quoted
from viewfuse.io import limits
from viewfuse.io.request import Request, option, stem
from viewfuse.io.tables.layout import Layout, choose_id_column
from viewfuse.io.tables.sheet import Sheet, make_sheet, take_annotations

_PART_SUFFIXES = (".parquet", ".pq", ".parq", "")
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def read_parquet(path: Path, request: Request) -> list[Sheet | Part]:
    with limits.reading(path, "a Parquet file"):
        dataset = _dataset(path, request)
        n_rows = dataset.count_rows()
        limits.check_shape((n_rows, len(dataset.schema)), str(path))
        id_name = _id_name(dataset, request)
        features = [n for n in dataset.schema.names if n != id_name and not _UNNAMED_INDEX.match(n)]
        loaded = [name for name in features if not request.lazy or name in request.reserved]
        loaded = loaded if id_name is None else [id_name, *loaded]
        if not request.lazy:
            budget = limits.Budget(path)
            budget.add_array((n_rows, len(loaded)))
            for file in dataset.get_fragments():
                budget.add(sum(group.total_byte_size for group in file.row_groups))
        cells = dataset.to_table(columns=loaded).to_pandas(ignore_metadata=True)
        cells.index = pd.RangeIndex(1, n_rows + 1)
        layout = Layout(0, loaded, None if id_name is None else 0)
        if id_name is not None and _UNNAMED_INDEX.match(id_name):
            layout = Layout(0, ["", *loaded[1:]], 0)
        sheet = make_sheet(stem(path), path, str(path), cells, layout, request)
        ids = _implied_ids(dataset, path) if sheet.ids is None else sheet.ids
        sheet = replace(sheet, ids=ids, may_have_spacers=False)
        return [_lazy_part(dataset, sheet, texts(features), request) if request.lazy else sheet]


def _dataset(path: Path, request: Request) -> Any:
    """The parts in the order of their numbers, with every column that any of them has."""
    files = pyarrow.dataset.dataset(path.resolve(), pa.schema([])).files  # none is opened yet
    if others := [name for name in files if Path(name).suffix.lower() not in _PART_SUFFIXES]:
        raise InputError(
            f"{path} is not one table in Parquet parts, as it also holds "
            f"{quoted(Path(name).name for name in others)}. Name the files to read."
        )
    files.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    options = {"partitioning": "hive", "partition_base_dir": path.resolve().as_posix()}
    dataset = pyarrow.dataset.dataset(files, **(options if path.is_dir() else {}))
    schemas = [file.physical_schema for file in dataset.get_fragments()]
    names = [set(schema.names) for schema in schemas]
    if partial := set.union(*names) - set.intersection(*names):
        request.notes.append(f"Some parts of {path} lack the columns {quoted(sorted(partial))}.")
    schema = pa.unify_schemas([*schemas, dataset.schema], promote_options="permissive")
    return pyarrow.dataset.dataset(files, schema, **(options if path.is_dir() else {}))


def _id_name(dataset: Any, request: Request) -> str | None:
    """The column of IDs. pandas' index is one too, but its row numbers are the last resort."""
    stored = (dataset.schema.pandas_metadata or {}).get("index_columns", [])
    index = next((name for name in stored if name in dataset.schema.names), None)
    names = [name for name in dataset.schema.names if not _UNNAMED_INDEX.match(name)]
    if index is not None and request.id_column not in [*names, "none"]:
        if index in names or not pa.types.is_integer(dataset.schema.field(index).type):
            return str(index)
        if only_counts(pd.Index(dataset.to_table(columns=[index])[0].to_numpy())):
            index = None
    head = dataset.head(HEAD_ROWS, names, batch_size=HEAD_ROWS, fragment_readahead=1)
    found = choose_id_column(names, head.to_pandas(ignore_metadata=True).to_numpy(object), request)
    if found is None:
        return None if request.id_column == "none" else index
    return str(names[found])


def _implied_ids(dataset: Any, path: Path) -> Array | None:
    """pandas stores IDs such as 1, 2, 3 as a range in the metadata, not as a column."""
    files = list(dataset.get_fragments())
    if any("=" in Path(file.path).parent.name for file in files) and path.is_dir():
        # Partitioning regroups the rows, so they must never be paired with others by position.
        folders = [Path(f.path).parent.name for f in files for _ in range(f.metadata.num_rows)]
        return texts([f"{folder}/{row}" for row, folder in enumerate(folders)])
    for index in (dataset.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):
            ids = pd.RangeIndex(index["start"], index["stop"], index["step"], name=index["name"])
            if len(ids) == dataset.count_rows() and not only_counts(ids):
                return texts(ids)
    return None


def _lazy_part(dataset: Any, sheet: Sheet, features: Array, request: Request) -> Part:
    """A Dask array with a chunk for each row group. The sheet has only the IDs and the truth."""
    dask, dask_array = import_extra("dask", "dask"), import_extra("dask.array", "dask")
    if request.transposes(sheet.path, sheet.name):
        raise InputError(f"{sheet.path} cannot be transposed with {option('lazy')}. Drop one.")
    take_annotations(sheet, request)
    features = features[request.wanted_columns(features, sheet.source)]
    kinds = {name: dataset.schema.field(name).type for name in features}
    for name, kind in kinds.items():
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()):
            raise InputError(
                f"In {sheet.path}, column {name!r} holds {kind}, and {option('lazy')} reads "
                f"numbers only. Encode it as numbers, or name it in {option('exclude')}."
            )
    dtype = np.float32 if set(kinds.values()) == {pa.float32()} else np.float64
    load, schema = dask.delayed(_row_group, pure=False), pa.schema(kinds)
    groups = [group for file in dataset.get_fragments() for group in file.split_by_row_group()]
    chunks = [
        dask_array.from_delayed(load(group, schema, dtype), (n_rows, len(features)), dtype)
        for group in groups
        if (n_rows := group.row_groups[0].num_rows)
    ]
    return Part(sheet.name, sheet.source, dask_array.concatenate(chunks), sheet.ids, features)


def _row_group(group: Any, schema: Any, dtype: type) -> Array:
    with limits.reading(Path(group.path), "a Parquet file"):
        table = group.to_table(schema=schema, use_threads=False)
        return np.column_stack([np.asarray(column.to_numpy(), dtype) for column in table.columns])
