"""Data frames of any library keep the names of their columns, and their IDs."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import viewfuse as vf
from viewfuse.data import as_views

FRAME = pd.DataFrame(vf.datasets.make_views(60, 3, (4,)).tables[0], columns=list("abcd"))
LIBRARIES = {
    "pandas": lambda frame: frame,
    "Polars": pl.from_pandas,
    "lazy Polars": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "Arrow batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
}


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize("wrap", [lambda t: t, lambda t: [t], lambda t: vf.Views({"one": t})])
def test_reordered_columns_are_matched_by_name(convert, wrap):
    model = vf.ViewFuse(3).fit(wrap(convert(FRAME)))
    assert list(model.feature_names_in_) == list("abcd")
    assert_array_equal(model.predict(wrap(convert(FRAME[list("dcab")]))), model.labels_)


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_ids_categories_and_gaps_are_read_as_in_pandas(convert):
    first = pd.DataFrame({"sample": list("pqr"), "site": ["n", "s", "n"], "age": [50, None, 70]})
    second = pd.DataFrame({"sample": list("rqp"), "level": [3, 2, 1]})
    views = as_views([convert(first), convert(second)])
    assert list(views.ids) == list("pqr")
    assert_array_equal(np.hstack(views.tables), [[1, 0, 50, 1], [0, 1, np.nan, 2], [1, 0, 70, 3]])


def test_views_refuses_to_pair_frames_whose_rows_are_in_different_orders():
    named = FRAME.rename("s{}".format)
    assert vf.Views([named, named]).shape == (60, 8)
    with pytest.raises(vf.InputError, match="different orders"):
        vf.Views([named, named[::-1]])
