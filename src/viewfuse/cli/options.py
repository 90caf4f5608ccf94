"""Groups of options that several commands share, and how their text becomes Python values."""

import csv
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from viewfuse.errors import InputError

if TYPE_CHECKING:
    from viewfuse.data import Views

Names = list[str] | None
Files = Annotated[
    list[Path],
    Argument(
        metavar="FILE", help="CSV, TSV, GCT, Excel, Parquet, NumPy, MAT, h5ad, h5mu, 10x, Zarr."
    ),
]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write to.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
Annotate = Annotated[
    bool, Option("--annotate", help="Also write the h5ad, h5mu or 10x input with the results.")
]


def text(metavar: str, description: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=description, show_default=False)


@dataclass
class Fitting:
    k: Annotated[str, text("K", "Number of clusters; chosen if left out.", "-k", "--clusters")] = (
        "auto"
    )
    k_range: Annotated[tuple[int, int] | None, text("LOW HIGH", "Where to look for k.")] = None
    preparation: Annotated[
        Names, text("[VIEW=]KIND", "counts, continuous or reduced. By default it is found.")
    ] = None
    missing_values: Annotated[
        Names, text("NUMBERS|none", "Codes for a missing value. By default they are found.")
    ] = None
    placeholders: Annotated[
        Names, text("[VIEW=]absent|keep", "What to make of a row that many samples share.")
    ] = None
    keep_duplicates: Annotated[
        bool, Option("--keep-duplicates", help="Learn from every copy of a repeated row.")
    ] = False
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same result.")] = 0

    def settings(self, views: "Views") -> dict[str, Any]:
        """Keywords for any estimator."""
        settings = {"n_clusters": value_of(self.k), "random_state": self.seed}
        if self.k_range:
            settings["k_range"] = self.k_range
        if self.preparation:
            settings["preparation"] = _by_view("--preparation", self.preparation, views)
        if self.placeholders:
            settings["placeholders"] = _by_view("--placeholders", self.placeholders, views)
        if self.keep_duplicates:
            settings["duplicates"] = "keep"
        if self.missing_values:
            codes = tuple(map(value_of, names_in(self.missing_values)))
            settings["missing_values"] = codes[0] if len(codes) == 1 else codes
        return settings


@dataclass
class Reading:
    truth: Annotated[
        str | None, text("FILE|NAME", "Known labels, for scoring: a file, column or variable.")
    ] = None
    truth_column: Annotated[str | None, text("NAME", "The column of the truth file.")] = None
    batch: Annotated[
        Names, text("NAMES|FILE", "Correct for these columns; also a file, or FILE:COLUMN.")
    ] = None
    adjust_for: Annotated[
        Names, text("NAMES|FILE", "Remove the effects of these columns, such as purity or age.")
    ] = None
    coordinates: Annotated[
        Names, text("NAMES|FILE", "Positions in a tissue: x,y, an entry of obsm, or a file.")
    ] = None
    graphs: Annotated[
        Names, text("NAME|FILE", "Links: an edge list, a matrix or an entry of obsp.", "--graph")
    ] = None
    views: Annotated[Names, text("NAMES", "Keep only these views or worksheets.")] = None
    variable: Annotated[Names, text("NAMES", "MAT, npz or Zarr variables that are views.")] = None
    layer: Annotated[Names, text("NAMES", "Read a layer in place of X: rna:counts.")] = None
    obsm: Annotated[Names, text("NAMES", "Add entries of obsm as views.")] = None
    prefixes: Annotated[Names, text("NAMES", "Split a table by column prefix: rna_,prot_.")] = None
    groups: Annotated[
        Names, text("VIEW=NAMES", "Make a view of these columns; * is a wildcard.", "--group")
    ] = None
    text_columns: Annotated[Names, text("NAMES", "Columns of free text.", "--text")] = None
    embed: Annotated[
        str | None, text("MODEL", "Add a sentence embedding of text: a model's name or folder.")
    ] = None
    exclude: Annotated[Names, text("NAMES", "Columns or rows to leave out.")] = None
    include: Annotated[Names, text("NAMES", "Columns or rows to keep against a guess.")] = None
    id_column: Annotated[str | None, text("NAME", "Sample IDs: a name, number or none.")] = None
    id_part: Annotated[
        str | None, text("N|REGEX", "Join on the first N characters of IDs, or on a match.")
    ] = None
    header: Annotated[
        bool | None, text("", "Whether the first row holds names.", "--header/--no-header")
    ] = None
    transpose: Annotated[
        bool | None, text("", "Whether samples are columns.", "--transpose/--no-transpose")
    ] = None
    transpose_only: Annotated[Names, text("NAMES", "Samples are columns in these files.")] = None
    decimal: Annotated[str | None, text("MARK", "The decimal mark: '.' or ','.")] = None
    encoding: Annotated[str | None, text("NAME", "The encoding of text files: cp1251.")] = None
    min_counts: Annotated[int | None, text("N", "Leave out barcodes with fewer counts.")] = None
    lazy: Annotated[bool, Option("--lazy", help="Stream Zarr and Parquet through Dask.")] = False

    def keywords(self) -> dict[str, Any]:
        """Keywords for `read_views`."""
        given = {k: names_in(v) if isinstance(v, list) else v for k, v in vars(self).items()}
        given["text"], given["groups"] = given.pop("text_columns"), _groups(self.groups)
        if some := given.pop("transpose_only"):
            if self.transpose is not None:
                raise InputError("Give either --transpose-only or --[no-]transpose, not both.")
            given["transpose"] = some
        return given

    def paths(self) -> list[Path]:
        from viewfuse.io.sample_metadata import sources

        named = [self.truth] if self.truth else []
        for given in (self.batch, self.adjust_for, self.coordinates, self.graphs):
            named += names_in(given)
        return [source.path for source in sources(named) or () if source.path is not None]


@dataclass
class Machine:
    device: Annotated[str, text("cpu|cuda", "Where the heavy products run.")] = "cpu"
    threads: Annotated[int | None, Option(metavar="N", min=1, help="Use at most N cores.")] = None
    scheduler: Annotated[str | None, text("ADDRESS", "Run on this Dask cluster.")] = None
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress or notes.")] = False


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and gather them again."""
    parameters = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        p.name: p.annotation for p in parameters if is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        field.replace(kind=field.KEYWORD_ONLY)
        for parameter in parameters
        for field in (fields[parameter.name].values() if parameter.name in groups else [parameter])
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {field.name: field.annotation for field in flat}
    return run


def _by_view(flag: str, values: Names, views: "Views") -> dict[str, Any]:
    """A bare value is for all views, and VIEW=VALUE for one."""
    items = names_in(values)
    for_all = {name: item for item in items if "=" not in item for name in views.names}
    return for_all | pairs(flag, [item for item in items if "=" in item])


def _groups(values: Names) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for value in values or ():
        view, _, columns = value.partition("=")
        if not view or not columns:
            raise InputError(f"--group is {value!r}. Give it as VIEW=COLUMN,COLUMN.")
        groups.setdefault(view, []).extend(names_in([columns]))
    return groups


def file_and_column(given: str, home: Path = Path()) -> tuple[Path | None, str]:
    """From FILE, FILE:COLUMN or COLUMN. Both a path and a column's name may hold a colon."""
    for end in [len(given), *(at for at, sign in enumerate(given) if sign == ":")]:
        if (path := home / given[:end]).is_file():
            return path, given[end + 1 :]
    return None, given


def names_in(values: Names) -> list[str]:
    """An option may be repeated or hold a list; double quotes protect a comma in a name."""
    return [name for value in values or () for name in next(csv.reader([value]), [])]


def pairs(flag: str, items: Names) -> dict[str, Any]:
    found = {}
    for item in items or ():
        name, _, value = item.rpartition("=")
        if not name or not value:
            raise InputError(f"{flag} is {item!r}. Give it as NAME=VALUE.")
        found[name] = value_of(value)
    return found


def value_of(word: str) -> Any:
    """A number, true, false, none, a list with commas, or else the word itself."""
    if "," in word:
        return tuple(value_of(item.strip()) for item in word.strip("()[]").split(",") if item)
    for parse in (int, float):
        with suppress(ValueError):
            return parse(word)
    return {"true": True, "false": False, "none": None}.get(word.lower(), word)
