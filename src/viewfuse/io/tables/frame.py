"""A data frame among the inputs of `read_views`."""

from pathlib import Path

import numpy as np
import pandas as pd

from viewfuse.data.columns.parsing import only_counts, texts
from viewfuse.data.frames import without_ids
from viewfuse.data.ids import HEAD_ROWS
from viewfuse.io.request import Request
from viewfuse.io.tables.layout import choose_id_column
from viewfuse.io.tables.sheet import Sheet


def frame_sheet(frame: pd.DataFrame, name: str, request: Request, is_alone: bool) -> Sheet:
    source, ids, id_column = f"view {name!r}", None, None
    if request.id_column is None:
        frame, ids = without_ids(frame, source, request.notes, request.not_ids, is_alone)
    else:
        head = frame.iloc[:HEAD_ROWS].to_numpy(object)
        id_column = choose_id_column(list(texts(frame.columns)), head, request)
    names = None if only_counts(frame.columns) else texts(frame.columns)
    rows, columns = map(np.arange, frame.shape)
    sheet = Sheet(name, Path(name), source, frame, ids, names, rows, columns)
    sheet.may_have_spacers, sheet.may_be_turned = False, False
    return sheet if id_column is None else sheet.with_ids_from(id_column)
