"""A command's help, with its options under headings and the usual ones first."""

from typing import Any

from typer.core import TyperCommand

MAIN = "Main options"
_FLAGS = {
    "The fit": "--k-range --preparation --missing-values --placeholders --keep-duplicates --seed "
    "--method --param --search --weight",
    "Nuisances and neighbourhoods": "--adjust-for --coordinates --graph",
    "Covariates and survival": "--covariates --survival --survival-covariates "
    "--survival-reference --survival-bands",
    "What is written": "--report --explore --dot-plot --figures --stability --annotate",
    "What is read": "--truth-column --views --variable --layer --obsm --prefixes --group --text "
    "--embed --include --min-counts",
    "The layout of the files": "--id-column --id-part --header --transpose --transpose-only "
    "--decimal --encoding",
    "Hardware": "--lazy --device --threads --scheduler",
}
_HEADINGS = {flag: heading for heading, flags in _FLAGS.items() for flag in flags.split()}


class GroupedHelp(TyperCommand):
    """Typer groups options only through Rich, which is slow to import."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in (MAIN, *_FLAGS)}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections[_HEADINGS.get(max(parameter.opts, key=len), MAIN)].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)
