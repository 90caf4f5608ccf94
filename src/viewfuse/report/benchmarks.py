"""The runs of a benchmark as a table for a paper, and as files."""

import re
from collections.abc import Callable
from os import PathLike

import pandas as pd

from viewfuse.fitting.parameters import one_of
from viewfuse.report import wording
from viewfuse.report.ownership import BENCHMARK_FILES, result_folder
from viewfuse.report.tables import write_table
from viewfuse.selection.benchmarking import summarise

_HEADER = ["Data", "Method", *wording.MEASURES.values(), "Seconds"]
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # after \\\\ they would be options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def typeset(runs: pd.DataFrame, form: str = "markdown") -> str:
    """Mean and standard deviation of the six measures in %, and of the time. The best is bold.

    Parameters
    ----------
    runs : DataFrame
        The outcome of `benchmark`.
    form : {"markdown", "latex"}, default "markdown"
        LaTeX needs the package booktabs.

    Returns
    -------
    str

    Examples
    --------
    >>> from viewfuse import benchmark, datasets
    >>> runs = benchmark(["snf"], {"blobs": datasets.make_views(90, 3)}, seeds=2)
    >>> typeset(runs).splitlines()[2][:33]
    '| blobs | snf | **100.0 ± 0.0** |'
    """
    one_of("markdown", "latex").check("form", form)
    if form == "markdown":
        rows = [_HEADER, ["---"] * 2 + ["---:"] * 7, *cells(runs, _as_markdown, "**{}**", "±")]
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)
    rows = [_HEADER, *cells(runs, _as_latex, r"\textbf{{{}}}", r"$\pm$")]
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    start = r"\begin{tabular}{llrrrrrrr}"
    return "\n".join(
        [start, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    )


def write_benchmark(
    runs: pd.DataFrame, folder: str | PathLike[str], *, overwrite: bool = False
) -> None:
    """Write the runs and their summary as CSV, and the table as Markdown and LaTeX."""
    with result_folder(folder, BENCHMARK_FILES, overwrite) as drafts:
        each_run, summary, markdown, latex = (drafts / name for name in BENCHMARK_FILES)
        write_table(runs.fillna({"error": ""}), each_run)
        write_table(summarise(runs), summary)
        markdown.write_text(typeset(runs), encoding="utf-8")
        latex.write_text(typeset(runs, "latex"), encoding="utf-8")


def cells(
    runs: pd.DataFrame, escape: Callable[[str], str], bold: str, sign: str
) -> list[list[str]]:
    """A row of text for each data set and method."""
    table = summarise(runs)
    is_time = table["measure"] == "seconds"
    table.loc[~is_time, ["mean", "std"]] *= 100
    best = table.groupby(["dataset", "measure"])["mean"].transform("max")
    is_best = ~is_time & (table["mean"].round(1) == best.round(1))

    def text(mean: float, deviation: float, is_time: bool, is_best: bool) -> str:
        figures = [f"{x:.{2 if is_time else 1}f}" for x in (mean, deviation) if x == x]
        joined = f" {sign} ".join(figures) or "-"
        return bold.format(joined) if is_best else joined

    table["text"] = list(map(text, table["mean"], table["std"], is_time, is_best))
    return [
        [*(escape(wording.printable(name)) for name in names), *own["text"]]
        for names, own in table.groupby(["dataset", "method"], sort=False)
    ]


def _as_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)


def _as_latex(text: str) -> str:
    return text.translate(_LATEX_ESCAPES)
