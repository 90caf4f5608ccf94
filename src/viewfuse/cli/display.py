"""Results as text for a terminal or a pipe. Users' names are never read as markup."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from viewfuse.report import wording
from viewfuse.report.wording import Summary, counted, listed, printable

MAX_ROWS = 30
MAX_OVERLAPS = 8
MAX_CELL = 400  # in characters
PIPE_WIDTH = 200
_HEADINGS = {**wording.MEASURES, "size": "Samples", "p_value": "p", "hazard_ratio": "Hazard ratio"}
_HEADINGS |= {"p_adjusted": "Adjusted p", "interval": "95% interval"}
_HEADINGS |= {"profile": "Against the other samples"}
_FORMS = {"size": ",", "events": ",", "cluster": "", "share": ".1%", "p_value": ".2g"}
_FORMS |= {"p_adjusted": ".2g", "hazard_ratio": ".3g"}
_FORMS |= dict.fromkeys([*wording.MEASURES, "score"], ".3f")

Rows = Sequence[dict[str, Any]]


def input_lines(described: Summary) -> Iterator[str]:
    views = described["views"]
    yield f"Read {counted(described['n_samples'], 'sample')} in {counted(len(views), 'view')}:"
    for view in views:
        shape = f"{counted(view['n_samples'], 'sample')} x {counted(view['n_features'], 'feature')}"
        yield f"  {view['name']}: {shape}{', sparse' if view['sparse'] else ''}"
    if described["n_complete"] < described["n_samples"]:
        yield "Overlap:"
        for group in described["overlap"][:MAX_OVERLAPS]:
            yield f"  {group['n_samples']:,} in {listed(group['views'] or ['no view'])}"
        if others := described["overlap"][MAX_OVERLAPS:]:
            yield f"  {sum(group['n_samples'] for group in others):,} in other combinations"
    elif len(views) > 1:
        yield "Overlap: all views list the same samples."
    yield from (f"Note: {note}" for note in described["notes"])


def show_result(summary: Summary) -> None:
    line(wording.headline(summary), "bold")
    columns = "cluster", "name", "size", "share", "confidence", "stability", "profile"
    table(summary["clusters"], *columns)
    line("\n" + wording.how_many(summary))
    for sentence in wording.findings(summary):
        line(sentence)
    if summary["resampling"]:
        line(wording.resampled(summary))
    for caution in wording.cautions(summary):
        line(caution, "yellow")
    for note in summary["notes"]:
        line(f"Note: {note}")
    if search := summary["search"]:
        best = ", ".join(f"{name}={value}" for name, value in search["best_params"].items())
        line(f"Best of {len(search['settings'])} settings: {best}")
    table(summary["views"], "view", "weight", "support", "preparation")
    links = [row | {"test": row["test"] or row["measure"]} for row in summary["covariates"] or ()]
    table(links, "covariate", "strength", "p_value", "p_adjusted", "test")
    if summary["survival"]:
        show_survival(summary["survival"])
    show_scores(summary)


def show_survival(survival: Summary) -> None:
    def with_interval(row: Summary) -> Summary:
        low, high = (_cell("hazard_ratio", row[f"hazard_ratio_{end}"]) for end in ("low", "high"))
        interval = "-" if row["hazard_ratio_low"] is None else f"{low} to {high}"
        is_reference = "cluster" in row and row["cluster"] == survival["reference"]
        return row | {"interval": "reference" if is_reference else interval}

    ratio = "hazard_ratio", "interval", "p_value"
    rows = list(map(with_interval, survival["clusters"]))
    table(rows, "cluster", "name", "size", "events", "median", *ratio)
    if adjusted := survival["adjusted"]:
        clusters = [row | {"term": f"cluster {row['cluster']}"} for row in adjusted["clusters"]]
        line(f"\nAdjusted for {listed(adjusted['covariates'])}:")
        table(list(map(with_interval, clusters + adjusted["terms"])), "term", *ratio)


def show_prediction(summary: Summary) -> None:
    line(f"Assigned {counted(summary['n_samples'], 'sample')}", "bold")
    if (n_novel := summary["n_novel"]) is not None:
        share = n_novel / summary["n_samples"]
        line(
            f"Novel, or unlike the fitted samples: {n_novel:,} ({share:.0%}). "
            "Up to 5% are so by chance."
        )
    for sentence in wording.unassigned(summary):
        line(sentence)
    occupied = [row for row in summary["clusters"] if row["size"]]
    table(occupied, "cluster", "name", "size", "share", "confidence")
    show_scores(summary)
    if (validation := summary["validation"]) is not None:
        _show_validation(validation)


def _show_validation(found: Summary) -> None:
    line("\nDo the clusters hold in these samples?", "bold")
    table(found["clusters"], "cluster", "size", "in_group_proportion", "jaccard")
    line(
        f"In-group proportion: {found['in_group_proportion']:.0%} of the samples have their "
        f"nearest neighbour in their own cluster, against {found['by_chance']:.0%} by chance."
    )
    line(f"Agreement with clustering them anew: ARI {found['agreement']:.2f}.")
    if not found["has_structure"]:
        line("They show no evidence of distinct groups.")
    if found["survival_p_value"] is not None:
        line(f"Survival by cluster: log-rank p = {found['survival_p_value']:.2g}.")


def show_benchmark(rows: list[list[str]]) -> None:
    columns = "data", "method", *wording.MEASURES, "seconds"
    table([dict(zip(columns, row, strict=True)) for row in rows], *columns)
    line("\nMean \N{PLUS-MINUS SIGN} standard deviation over the seeds. Scores are in %.")


def show_scores(summary: Summary) -> None:
    if summary["scores"]:
        line(f"\nAgainst {counted(summary['input']['truth']['n_samples'], 'known label')}:")
        line("  ".join(f"{name} {value:.3f}" for name, value in summary["scores"].items()))


def show_written(folder: Path, names: Sequence[str]) -> None:
    line(f"\nWrote to {folder}: {', '.join(names)}")


def show_next_round(folder: Path, has_explorer: bool) -> None:
    sheet = folder / "questions.csv"
    page = f"open {folder / 'explore.html'}. Or " if has_explorer else ""
    line(f"To name and improve the clusters, {page}fill in the answers of {sheet}, and run:")
    line(f"  {shlex.join(['viewfuse', 'teach', str(folder), str(sheet)])} -o NEW_FOLDER")


def line(text: str, style: str = "") -> None:
    """One line of stdout, after an empty one if `text` begins with a line break."""
    gap = "\n" if text.startswith("\n") else ""
    _console().print(Text(gap + printable(text.removeprefix("\n")), style), soft_wrap=True)


def table(rows: Rows, *columns: str) -> None:
    """The columns that the rows have. Long tables are cut; the files hold all of them."""
    if not rows:
        return
    shown = Table(box=None, pad_edge=False, padding=(0, 1) if len(columns) < 9 else (0, 1, 0, 0))
    present = [column for column in columns if column in rows[0]]
    for column in present:
        is_text = isinstance(rows[0][column], str)
        heading = _HEADINGS.get(column, column.capitalize())
        side: Any = "left" if is_text else "right"
        shown.add_column(heading, justify=side, no_wrap=not is_text, overflow="fold")
    for row in rows[:MAX_ROWS]:
        shown.add_row(*(Text(_cell(column, row[column])) for column in present))
    _console().print("", shown)
    if len(rows) > MAX_ROWS:
        line(f"and {len(rows) - MAX_ROWS} more")


def _cell(column: str, value: Any) -> str:
    if isinstance(value, str):
        return printable(value, MAX_CELL)
    return "-" if value is None or value != value else format(value, _FORMS.get(column, ".2f"))


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    return console
