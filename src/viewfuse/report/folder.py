"""One call that writes everything about a fit into a folder."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from viewfuse.fitting.parameters import one_of
from viewfuse.persistence.model_file import save
from viewfuse.progress import log
from viewfuse.report import tables
from viewfuse.report.explore.maps import own_maps
from viewfuse.report.explore.page import render_explorer
from viewfuse.report.findings import explain
from viewfuse.report.ownership import (
    EXPLORER,
    QUESTIONS,
    REPORT,
    check_output,
    result_files,
    result_folder,
    write_summary,
)
from viewfuse.report.page import render
from viewfuse.report.questions import question_rows, question_sheet
from viewfuse.report.scverse import annotated_names, fitted_assignment, write_annotated_copy
from viewfuse.report.summary import full_summary


def write_results(
    model: Any,
    X: Any,
    folder: str | PathLike[str],
    *,
    overwrite: bool = False,
    title: str | None = None,
    annotate: str | PathLike[str] | None = None,
    report: bool = True,
    explore: bool = True,
    maps: Any = None,
    figures: str | Sequence[str] = (),
    source: dict[str, Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write labels, markers, questions, a summary, the model and two pages: all, or none.

    Parameters
    ----------
    model : a fitted estimator, or the outcome of `search`
    X : Views, or anything that `model.fit` takes
        The data that it was fitted on.
    folder : path
        It is made if need be.
    overwrite : bool
        Replace an earlier result in `folder`. Files that are not part of it are never touched.
    title : str, optional
        Names the data at the top of the report.
    annotate : path, optional
        The h5ad, h5mu or 10x input. A copy with the results becomes annotated.h5ad or .h5mu.
    report : bool, default True
        False leaves out both pages, which take most of the time on small data.
    explore : bool, default True
        False leaves out explore.html, which holds each sample's ID and values.
    maps : dict of (n_samples, 2) arrays, AnnData, MuData, or paths of such files, optional
        Your own maps for explore.html, such as a UMAP. By default those in the `obsm` of `X` or of
        `annotate`.
    figures : "pdf", "svg" or a list of them, optional
        Also write each figure of the report as figure-NAME.pdf or .svg, with editable text.
    source : dict, optional
        Where the data came from, for summary.json. The command line records its input here.
    **options
        `covariates`, `survival`, `stability`, `dot_features` and `comparison`, as for `explain`.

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
    copies = annotated_names(annotate)
    names = result_files(report, explore)
    check_output(folder, [*names, *copies], overwrite, [annotate] if annotate else [])
    formats = figure_formats(figures)
    findings = explain(model, X, **options)
    model, views = findings.model, findings.views
    assigned = fitted_assignment(model)
    summary = full_summary(findings, title) | {"source": source}
    questions = question_rows(model, views)
    log.info("Writing to %s", folder)
    with result_folder(folder, names, overwrite) as drafts:
        answered = {"answered": model.answered_} if model.answered_.any() else {}
        tables.write_labels(model, views, assigned, drafts / "labels.csv", **answered)
        tables.write_table(findings.markers, drafts / "markers.csv")
        tables.write_table(question_sheet(findings, questions), drafts / QUESTIONS)
        save(model, drafts / "model.npz")
        if report:
            (drafts / REPORT).write_text(render(findings, summary), encoding="utf-8")
        if EXPLORER in names:
            own = own_maps([X, annotate] if maps is None else maps, views)
            page = render_explorer(findings, summary, questions, own)
            (drafts / EXPLORER).write_text(page, encoding="utf-8")
        for form in formats:
            from viewfuse.report.figures import draw_figures

            for name, file in draw_figures(findings, form).items():
                (drafts / f"figure-{name}.{form}").write_bytes(file)
        if annotate:
            log.info("Annotating a copy of %s", annotate)
            write_annotated_copy(annotate, drafts / copies[0], model, assigned, views.ids)
        write_summary(summary, drafts)
    return summary


def figure_formats(given: str | Sequence[str]) -> list[str]:
    formats = [given] if isinstance(given, str) else list(given)
    for form in formats:
        one_of("pdf", "svg").check("A format of figures", form)
    return formats
