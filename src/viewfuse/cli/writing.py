"""The options that say what a folder of results holds, and the writing of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import viewfuse as vf
from viewfuse.cli.options import Annotate, Names, Overwrite, names_in, text
from viewfuse.cli.record import Inputs
from viewfuse.errors import InputError

if TYPE_CHECKING:
    from viewfuse.data import Views


@dataclass
class Writing:
    report: Annotated[bool, Option(help="Write the pages, the slowest part of a small run.")] = True
    explore: Annotated[bool, Option(help="Write explore.html, which holds IDs and values.")] = True
    dot_plot: Annotated[Names, text("FEATURES", "Those of the report's dot plot: CD3E,LYZ.")] = None
    figures: Annotated[Names, text("pdf|svg", "Also write each figure as its own file.")] = None
    stability: Annotated[bool, Option("--stability", help="Refit on ten subsamples.")] = False
    annotate: Annotate = False
    overwrite: Overwrite = False

    def check(self, output: Path, files: list[Path], protected: list[Path]) -> None:
        """Refuse now what could not be written after the work."""
        from viewfuse.report.folder import figure_formats
        from viewfuse.report.ownership import check_output

        figure_formats(names_in(self.figures))
        check_output(output, self._names(files), self.overwrite, protected)

    def check_features(self, views: "Views") -> None:
        """Refuse a wrong name before the fit."""
        from viewfuse.report.chosen_features import find_features

        if names := names_in(self.dot_plot):
            find_features(views, names)

    def write(
        self, model: Any, views: "Views", output: Path, inputs: Inputs, annotations: dict[str, Any]
    ) -> dict[str, Any]:
        return vf.write_results(
            model,
            views,
            output,
            overwrite=self.overwrite,
            title=", ".join(file.name for file in inputs.files),
            annotate=annotated_source(inputs.files)[0] if self.annotate else None,
            stability=self.stability,
            report=self.report,
            explore=self.explore,
            maps=inputs.files,
            dot_features=names_in(self.dot_plot) or None,
            figures=names_in(self.figures),
            source=inputs.record(views),
            **annotations,
        )

    def show(self, summary: dict[str, Any], output: Path, files: list[Path]) -> None:
        from viewfuse.cli import display

        display.show_result(summary)
        drawn = [f"figure-*.{form}" for form in names_in(self.figures)]
        display.show_written(output, [*self._names(files), *drawn])
        display.show_next_round(output, self.report and self.explore)

    def _names(self, files: list[Path]) -> list[str]:
        from viewfuse.report.ownership import result_files

        return [
            *result_files(self.report, self.explore),
            *(annotated_source(files)[1] if self.annotate else []),
        ]


def annotated_source(files: list[Path]) -> tuple[Path, list[str]]:
    """The input that `--annotate` copies, and the name of the copy."""
    from viewfuse.report.scverse import annotated_names, can_annotate

    sources = list(filter(can_annotate, files))
    if len(sources) != 1:
        raise InputError(
            f"--annotate takes one h5ad, h5mu or 10x input, and there are {len(sources)}."
        )
    return sources[0], annotated_names(sources[0])
