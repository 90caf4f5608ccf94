"""Data frames of any library become pandas frames, so that their columns keep their names."""

import sys
from typing import Any

import narwhals.stable.v2 as nw

from viewfuse._runtime.chunks import is_dask


def as_pandas(value: Any) -> Any:
    """A frame of Polars, Arrow, DuckDB and the like in pandas. Anything else stays as it is."""
    if is_pandas_frame(value) or not is_frame(value):
        return value
    frame = nw.from_native(value, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect().to_pandas()
    if isinstance(frame, nw.DataFrame):
        return frame.to_pandas()
    return nw.from_arrow(value, backend="pyarrow").to_pandas()


def is_frame(value: Any) -> bool:
    """Whether it is a frame to load into memory, which one of Dask is not."""
    if is_dask(value):
        return False
    is_arrow_stream = hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema")
    frame = nw.from_native(value, pass_through=True)
    return is_arrow_stream or isinstance(frame, nw.DataFrame | nw.LazyFrame)


def is_pandas_frame(value: Any) -> bool:
    pandas = sys.modules.get("pandas")  # whoever holds a DataFrame has imported it
    return pandas is not None and isinstance(value, pandas.DataFrame)
