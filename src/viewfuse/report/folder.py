"""One call that writes everything about a fit into a folder."""

from os import PathLike
from pathlib import Path
from typing import Any

from viewfuse.errors import InputError
from viewfuse.methods.prediction import Assignment
from viewfuse.persistence.atomic import staged_folder
from viewfuse.persistence.model_file import save
from viewfuse.progress import log
from viewfuse.report import tables
from viewfuse.report.findings import Findings, explain
from viewfuse.report.page import render
from viewfuse.report.scverse import write_annotated_copy


def write_results(
    model: Any,
    X: Any,
    folder: str | PathLike[str],
    *,
    overwrite: bool = False,
    title: str | None = None,
    annotate: str | PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write labels.csv, markers.csv, summary.json, model.npz and report.html: all, or none.

    Parameters
    ----------
    model : a fitted estimator, or the outcome of `search`
    X
        The data that it was fitted on.
    overwrite : bool
        Replace an earlier result in `folder`. Files with other names are never touched.
    title : str, optional
        Names the data at the top of the report.
    annotate : path, optional
        An h5ad or h5mu file. A copy that holds the results is written as annotated.h5ad or .h5mu.
    **options
        `covariates`, `stability` and `comparison`, as for `explain`.

    Returns
    -------
    dict
        The content of summary.json.

    Examples
    --------
    >>> import tempfile
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(90, 3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_results(ViewFuse(3).fit(views), views, folder)["n_clusters"]
    3
    """
    tables.check_output(folder, overwrite=overwrite, inputs=[annotate] if annotate else [])
    copy_name = None if annotate is None else annotated_name(Path(annotate))
    findings = explain(model, X, **options)
    summary = tables.summary(findings, title)
    page = render(findings, summary)
    log.info("Writing to %s", folder)
    with staged_folder(Path(folder), tables.RESULT_FILES, overwrite) as drafts:
        _write_tables(findings, drafts)
        tables.write_json(summary, drafts / "summary.json")
        save(findings.model, drafts / "model.npz")
        (drafts / "report.html").write_text(page, encoding="utf-8")
        if annotate and copy_name:
            log.info("Annotating a copy of %s", annotate)
            ids = findings.views.ids
            write_annotated_copy(annotate, drafts / copy_name, findings.model, ids=ids)
    return summary


def annotated_name(source: Path) -> str:
    if (name := f"annotated{source.suffix.lower()}") not in tables.RESULT_FILES:
        raise InputError(f"{source} cannot be annotated. That takes an h5ad or h5mu file.")
    return name


def _write_tables(findings: Findings, folder: Path) -> None:
    model = findings.model
    assigned = Assignment(*(getattr(model, f"{field}_") for field in Assignment._fields))
    tables.write_labels(model, findings.views, assigned, folder / "labels.csv")
    tables.write_table(findings.markers, folder / "markers.csv")
