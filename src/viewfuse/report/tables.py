"""The tables in a folder of results."""

import csv
import warnings
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
from sklearn.utils.validation import check_is_fitted

from viewfuse._runtime.types import Array
from viewfuse.data import Views, as_views
from viewfuse.io.tables.cells import escape_cell
from viewfuse.methods.base import MultiViewClustering
from viewfuse.model.model import Assignment
from viewfuse.report.findings import cluster_table, truth_scores, with_names
from viewfuse.report.ownership import (
    COMPARISON_FILES,
    PREDICTION_FILES,
    check_output,
    result_folder,
    write_summary,
)
from viewfuse.report.scverse import annotated_names, level_columns, write_annotated_copy
from viewfuse.report.summary import basic_summary
from viewfuse.selection.comparison import Comparison
from viewfuse.selection.validation import Validation

DECIMALS = 4


def write_predictions(
    model: MultiViewClustering,
    X: Any,
    folder: str | PathLike[str],
    *,
    overwrite: bool = False,
    annotate: str | PathLike[str] | None = None,
    validation: Validation | None = None,
) -> dict[str, Any]:
    """Assign new samples, and write labels.csv and summary.json: both, or neither.

    Parameters
    ----------
    model : a fitted or loaded estimator
    X : Views, or anything that `model.predict` takes
    folder : path
        It is made if need be, and must not hold a model.
    overwrite : bool
        Replace earlier predictions in `folder`. Other files are never touched.
    annotate : path, optional
        The h5ad, h5mu or 10x input. A copy with the results becomes annotated.h5ad or .h5mu.
    validation : Validation, optional
        From `validate`, to record in the summary.

    Returns
    -------
    dict
        The content of summary.json.

    Examples
    --------
    >>> import tempfile
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(150, 3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_predictions(ViewFuse(3).fit(views[:100]), views[100:], folder)["n_samples"]
    50
    """
    copies = annotated_names(annotate)
    check_output(folder, [*PREDICTION_FILES, *copies], overwrite, [annotate] if annotate else [])
    check_is_fitted(model)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        views = model.schema_.read(X)
        assigned = model.assign(views)
    for each in caught:  # the summary records them, and the caller hears of them too
        warnings.warn(each.message, stacklevel=2)
    clusters = cluster_table(assigned.labels, assigned.confidence, model)
    content = basic_summary(model, views, clusters, truth_scores(views, assigned.labels))
    novel = {} if assigned.novel is None else {"novel": assigned.novel}
    if assigned.novelty is not None:
        novel = {"novelty": assigned.novelty.round(DECIMALS), **novel}
    content |= {
        "n_novel": int(novel["novel"].sum()) if novel else None,
        "notes": [str(w.message) for w in caught],
        "validation": validation and _validation_summary(validation),
    }
    with result_folder(folder, PREDICTION_FILES, overwrite) as drafts:
        write_labels(model, views, assigned, drafts / "labels.csv", **novel)
        if annotate:
            write_annotated_copy(annotate, drafts / copies[0], model, assigned, views.ids)
        write_summary(content, drafts)
    return content


def _validation_summary(validation: Validation) -> dict[str, Any]:
    clusters = validation.clusters.dropna().reset_index()
    return {
        "in_group_proportion": validation.in_group_proportion,
        "by_chance": validation.by_chance,
        "agreement": validation.agreement,
        "has_structure": validation.has_structure,
        "clusters": clusters.to_dict("records"),
        "survival_p_value": validation.survival and validation.survival.p_value,
    }


def write_comparison(
    comparison: Comparison, X: Any, folder: str | PathLike[str], *, overwrite: bool = False
) -> None:
    """Write comparison.csv, and each method's labels as comparison_labels.csv."""
    labels, ids = comparison.labels, as_views(X).ids
    if ids is not None:
        labels = labels.set_axis(ids[labels.index])
    tables = comparison.table, labels.rename_axis("sample")
    with result_folder(folder, COMPARISON_FILES, overwrite) as drafts:
        for name, table in zip(COMPARISON_FILES, tables, strict=True):
            write_table(table.reset_index().round(DECIMALS), drafts / name)


def write_labels(
    model: MultiViewClustering, views: Views, assigned: Assignment, path: Path, **more: Array
) -> None:
    disagreement = zip(model.view_names_, assigned.disagreement.T, strict=True)
    columns = {
        "sample": np.arange(len(views)) if views.ids is None else views.ids,
        "cluster": assigned.labels,
        "confidence": assigned.confidence.round(DECIMALS),
        "second_cluster": assigned.second_labels,
        **{f"disagreement_{name}": values.round(DECIMALS) for name, values in disagreement},
        **level_columns(model, assigned, "level_"),
        **more,
    }
    write_table(with_names(pd.DataFrame(columns, copy=False), model), path)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """UTF-8 CSV in which no text runs as a formula. NaN is empty, and floats have 7 digits."""
    columns, needs_quotes = [], False
    for _, values in frame.items():
        if pd.api.types.is_numeric_dtype(values):
            columns.append(pa.array(_shortened(values) if values.dtype == float else values))
        else:
            columns.append(pa.array(map(escape_cell, values.tolist()), pa.string()))
            special = pyarrow.compute.match_substring_regex(columns[-1], '[",;\t\r\n]')
            needs_quotes |= bool(pyarrow.compute.any(special).as_py())
    header = StringIO()
    csv.writer(header).writerow(map(escape_cell, frame.columns))
    # Arrow quotes all text or none, and its header always.
    quoting = "needed" if needs_quotes else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    with path.open("wb") as file:
        file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
        pyarrow.csv.write_csv(pa.table(columns, list(frame.columns)), file, options)


def _shortened(values: pd.Series) -> pd.Series:
    sizes = values[values.abs() > 0].abs()
    return values.astype(np.float32) if sizes.between(1e-37, 1e38).all() else values
