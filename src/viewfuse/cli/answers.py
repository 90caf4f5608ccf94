"""The ANSWERS of `viewfuse teach`: a sheet, or a column of labels."""

from dataclasses import replace
from typing import Any

import pandas as pd

from viewfuse.cli.options import file_and_column
from viewfuse.cli.record import Inputs
from viewfuse.cli.session import Session
from viewfuse.data import Views
from viewfuse.errors import InputError, quoted
from viewfuse.io.answers import AnswerSheet, read_answer_sheet
from viewfuse.io.read import read_views
from viewfuse.io.request import Request
from viewfuse.methods.base import MultiViewClustering


def as_fitted(views: Views, model: MultiViewClustering) -> Views:
    """The views in the model's order and under its names, which a file may have lost."""
    sources = model.schema_.match(views, type(model).__name__).sources
    found = [views.names[source.view] for source in sources if source is not None]
    if len(found) < len(sources):
        raise InputError(
            f"The result has the views {quoted(model.view_names_)}, and the input has only "
            f"{quoted(found)}. Give all of them."
        )
    ordered = views.select(*found)
    ordered.names = model.view_names_
    return ordered


def read_answers(given: str, views: Views, inputs: Inputs, current: Session) -> AnswerSheet:
    path, column = file_and_column(given)
    if path is not None and not column:
        request = Request()  # a spreadsheet saves in its own encoding, whatever the input's is
        sheet = read_answer_sheet(path, views, request)
        for note in request.notes:
            current.note(f"Note: {note}")
        return sheet
    # A column of labels is found wherever a truth would be.
    source: dict[str, Any] = {"truth": str(path or column), "truth_column": path and column}
    try:
        labelled = read_views(*inputs.files, **replace(inputs.reading, **source).keywords())
    except InputError as error:
        raise InputError(
            f"{given!r} is no file of answers, and no column of them. {error}"
        ) from error
    labels = pd.Series(labelled.truth, labelled.ids, dtype=object).dropna()
    return AnswerSheet(labels, labels[:0])


def taught(model: MultiViewClustering, views: Views, sheet: AnswerSheet) -> MultiViewClustering:
    """Clusters are named first, since the sheet has the numbers that they had before."""
    if len(sheet.clusters):
        model = model.rename(sheet.clusters)
        if not len(sheet.samples):
            return model._with_samples(views)
    return model.teach(views, sheet.samples)
