"""The options for covariates and survival, which are read and checked before the fit begins."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from viewfuse.cli.options import Names, Reading, file_and_column, names_in, text
from viewfuse.errors import InputError

if TYPE_CHECKING:
    from viewfuse.data import Views


@dataclass
class Clinical:
    covariates: Annotated[
        Path | None, text("FILE", "Report how far the clusters follow batch, site and so on.")
    ] = None
    survival: Annotated[
        str | None,
        text(
            "[FILE:]COLUMNS",
            "Compare survival: a file, or TIME,EVENT[=VALUE] or an endpoint such as OS, in that "
            "file or in --covariates.",
        ),
    ] = None
    survival_covariates: Annotated[
        Names, text("NAMES", "Also give hazard ratios adjusted for these columns.")
    ] = None
    survival_reference: Annotated[
        int | None, text("CLUSTER", "The cluster that hazard ratios refer to.")
    ] = None
    survival_bands: Annotated[
        bool | None,
        text(
            "",
            "Shade confidence bands; by default for up to four curves.",
            "--survival-bands/--no-survival-bands",
        ),
    ] = None

    def survival_source(self) -> tuple[Path | None, list[str]]:
        """The file that `--survival` means, and the columns that it names."""
        if (given := self.survival) is None:
            return None, []
        path, columns = file_and_column(given)
        if path is not None:
            return path, names_in([columns])
        if self.covariates is None:
            raise InputError(
                f"--survival is {given!r}, which names no file. Give FILE, FILE:TIME,EVENT, or the "
                "columns TIME,EVENT of --covariates."
            )
        return self.covariates, names_in([given])

    def read(self, views: "Views", reading: Reading) -> dict[str, Any]:
        """Keywords for `explain`."""
        from viewfuse.explanation.endpoints import choose_outcome
        from viewfuse.io.annotations import read_covariates
        from viewfuse.report.clinical import pick_columns

        options: dict[str, Any] = {"id_part": reading.id_part, "encoding": reading.encoding}
        read = cache(partial(read_covariates, views=views, **options))
        path, columns = self.survival_source()
        adjusters = names_in(self.survival_covariates)
        if path is None and (adjusters or self.survival_reference is not None):
            path = self.covariates
            if path is None:
                raise InputError("A Cox model needs survival data. Give it with --survival.")
        covariates = None if self.covariates is None else read(self.covariates)
        table = None if path is None else read(path)
        return {
            "covariates": covariates,
            "survival": None if table is None else choose_outcome(table, str(path), columns),
            "survival_covariates": pick_columns(adjusters, [table, covariates]),
            "survival_reference": self.survival_reference,
            "survival_bands": self.survival_bands,
        }
