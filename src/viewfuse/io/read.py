"""`read_views`: from users' files to one joined `Views`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viewfuse.data import Views
from viewfuse.data.annotated import is_anndata, is_mudata, listed_order, without_controls
from viewfuse.data.columns.choices import Choices, members
from viewfuse.data.container import default_names
from viewfuse.data.ids import cut_ids
from viewfuse.data.interchange import as_pandas, is_frame
from viewfuse.data.join import Part, join, with_unique_names
from viewfuse.errors import InputError, quoted
from viewfuse.io import annotations
from viewfuse.io.formats import read_file
from viewfuse.io.limits import check_shape
from viewfuse.io.request import Request, option, stem
from viewfuse.io.sample_metadata import add_context, names_in_input
from viewfuse.io.tables.alignment import with_numeric_ids, without_empty_rows
from viewfuse.io.tables.frame import frame_sheet
from viewfuse.io.tables.orientation import orient
from viewfuse.io.tables.sheet import Sheet, sheet_parts, split_by_prefix
from viewfuse.progress import log

Names = str | Sequence[str] | None


def read_views(
    *paths: str | PathLike[str] | Any,
    views: Names = None,
    variable: Names = None,
    layer: Names = None,
    obsm: Names = None,
    prefixes: Names = None,
    groups: Mapping[str, Names] | None = None,
    text: Names = None,
    embed: str | PathLike[str] | None = None,
    like: Any = None,
    exclude: Names = None,
    include: Names = None,
    truth: str | PathLike[str] | None = None,
    truth_column: str | None = None,
    batch: Any = None,
    adjust_for: Any = None,
    coordinates: Any = None,
    graphs: Any = None,
    id_column: str | None = None,
    id_part: int | str | None = None,
    header: bool | None = None,
    transpose: bool | Names = None,
    decimal: str | None = None,
    encoding: str | None = None,
    min_counts: int | None = None,
    lazy: bool = False,
) -> Views:
    """Read files or data frames into views, joined on their sample IDs.

    Parameters
    ----------
    *paths : path, data frame, AnnData or MuData
        CSV, TSV, GCT, Excel, Parquet, npy, npz, Matrix Market, MAT, h5ad, h5mu, 10x or Zarr.
    views : str or list of str, optional
        The views to keep: file stems, worksheets, modalities, feature types or variables.
    variable : str or list of str, optional
        The variables of a MAT, npz or Zarr file that hold the views.
    layer : str or list of str, optional
        The layer to read in place of `X`: "counts", or "rna:counts" for one modality.
    obsm : str or list of str, optional
        Entries of `obsm` to add as views: "protein", or "rna:X_pca" inside a modality.
    prefixes : list of str, optional
        Split a table into one view for each prefix of its column names.
    groups : dict of str to list of str, optional
        Views, each with the names of its columns, in which * and ? are wildcards. The other
        columns stay in the view of their table.
    text : str or list of str, optional
        Columns to read as free text, beside those that look like it.
    embed : str or path, optional
        A sentence-transformers model, on Hugging Face or in a folder. Each text also becomes a
        view of its embedding. This needs the extra `text`.
    like : fitted estimator, optional
        Read the columns as they were read for this model, however few the samples are.
    exclude, include : str or list of str, optional
        Columns, rows or variables to leave out; and those to keep, though they look like no data.
    truth : path or str, optional
        A file of known labels, or the column or variable of the input that holds them.
    truth_column : str, optional
        The column or variable to take from the truth file, if it has several.
    batch : str, path or list of them, optional
        Columns of the input or of its `obs`, a file of one column, or FILE:COLUMN.
    adjust_for : str, path or list of them, or a table of values, optional
        Nuisance covariates, such as purity, age or sex, named in the same ways. A file alone stands
        for all its columns.
    coordinates : str, path or list of them, optional
        Two or three such columns, an entry of `obsm`, a variable, or Visium's file of positions.
    graphs : str, path or list of them, optional
        Entries of `obsp`, variables, files of a matrix, or edge lists with sample IDs.
    id_column : str, optional
        The column of sample IDs: its name, its number from 1, or "none".
    id_part : int or str, optional
        Join on the first so many characters of each ID, or on what a regular expression finds.
    header : bool, optional
        Whether text tables and worksheets begin with column names.
    transpose : bool, str or list of str, optional
        Whether samples are columns: in all files, or in the named ones.
    decimal : {".", ","}, optional
        The decimal mark in text.
    encoding : str, optional
        The encoding of text files, such as "cp1251".
    min_counts : int, optional
        Leave out the barcodes of single-cell data that have fewer counts in all.
    lazy : bool
        Give Dask arrays for Zarr and Parquet, and load nothing whole.

    Returns
    -------
    Views
        Its `notes` say what was decided or left unused.

    Examples
    --------
    >>> import contextlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    ...     _ = Path("rna.csv").write_text("gene,P1,P2\\nTP53,5,9\\nMYC,2,0")
    ...     _ = Path("protein.csv").write_text("patient,CD4\\nP2,0.3\\nP3,1.4")
    ...     read_views("rna.csv", "protein.csv")
    Views(3 samples; 'rna': 2 x 2, 'protein': 2 x 1)
    """
    inputs = _checked_inputs(paths)
    if decimal not in (None, ".", ","):
        raise InputError(f"{option('decimal')} is {decimal!r}. Give '.' or ','.")
    truth_file = Path(truth) if truth is not None and Path(truth).is_file() else None
    truth_name = truth_column if truth_file or truth is None else str(truth)
    request = Request(
        views=_names(views),
        variable=_names(variable),
        layer=_names(layer),
        obsm=_names(obsm),
        prefixes=_names(prefixes),
        exclude=_names(exclude),
        include=_names(include),
        truth=_names(truth_name),
        batch=names_in_input(batch),
        adjust_for=names_in_input(adjust_for),
        coordinates=names_in_input(coordinates),
        graphs=names_in_input(graphs),
        transpose=transpose if isinstance(transpose, bool) else _names(transpose) or None,
        id_column=id_column,
        id_part=id_part,
        header=header,
        decimal=decimal,
        encoding=encoding,
        min_counts=min_counts,
        lazy=lazy,
        text=_names(text),
    )
    request.choices = _choices(request, groups or {}, embed, like)
    truth_sheet = None
    if truth_file and truth_file.suffix.lower() not in annotations.ARRAY_SUFFIXES:
        truth_sheet = annotations.annotation_sheet(truth_file, request)
        files = [source.resolve() for source in inputs if isinstance(source, Path)]
        if truth_file.resolve() in files and not request.truth:
            raise InputError(
                f"{truth_file} is both a view and the truth. Give it once, or name the column "
                f"of labels in {option('truth_column')}."
            )

    parts = _read_parts(inputs, truth_sheet, request)
    request.check_all_found("variable", "layer", "obsm", "prefixes", "exclude", "include")
    request.check_all_found("transpose", "id_column", "text")
    if like is None:
        _check_choices_were_used(parts, request.choices)
    parts = _picked(parts, request)
    for part in parts:
        check_shape(part.table.shape, part.source)
        part.ids = cut_ids(part.ids, id_part, part.source)
    for labels in chain(request.labels, *request.taken.values()):
        labels.ids = cut_ids(labels.ids, id_part, labels.source)
    is_listed = len(inputs) == 1 and request.order is not None
    result = join(parts, request.notes, listed_order(request.order, parts) if is_listed else None)

    if truth_sheet is not None:
        sheet = annotations.fitted_sheet(truth_sheet, result, request)
        request.labels = [annotations.sheet_labels(sheet, request.truth)]
    elif truth_file is not None:
        request.labels = [annotations.array_labels(truth_file, request.truth, len(result))]
    else:
        request.check_all_found("truth")
    in_order = result.ids is None or all(
        np.array_equal(part.ids, result.ids) for part in parts if part.ids is not None
    )
    context = {
        "batch": batch,
        "adjust_for": adjust_for,
        "coordinates": coordinates,
        "graphs": graphs,
    }
    add_context(result, context, request, in_order)
    if request.labels:
        result.truth = annotations.matched_labels(request.labels, result, in_order)
        result.notes += (
            f"The truth comes from {request.labels[0].source} and covers "
            f"{pd.notna(result.truth).sum()} of {len(result)} samples.",
        )
    return result


def _read_parts(inputs: list[Any], truth_sheet: Sheet | None, request: Request) -> list[Part]:
    found: list[tuple[Path, Sheet | Part]] = []
    for number, source in enumerate(inputs, 1):
        if isinstance(source, Path):
            log.info("Reading %s", source)
            found += [(source, item) for item in read_file(source, request)]
        elif is_frame(source):
            name, is_alone = default_names(number)[-1], len(inputs) == 1 and truth_sheet is None
            found.append((Path(name), frame_sheet(as_pandas(source), name, request, is_alone)))
        else:
            from viewfuse.io.singlecell.h5ad import read_object

            found += [(Path(f"data{number}"), part) for part in read_object(source, request)]
    _make_names_unique(found)
    items = [item for _, item in found]
    # A table that is not wanted may not be readable, but it may hold a view that is.
    if not request.prefixes and set(request.views) <= {item.name for item in items}:
        items = [i for i in items if isinstance(i, Part) or request.wants_view(i.name)]
    others = [truth_sheet, *(item for item in items if isinstance(item, Part))]
    known = [other.ids for other in others if other is not None and other.ids is not None]
    aligned = with_numeric_ids([item for item in items if isinstance(item, Sheet)], known, request)
    aligned = orient(aligned, known, request)
    if all(isinstance(item, Sheet) and item.may_have_spacers for item in items):
        aligned = without_empty_rows(aligned, request)
    if len(items) == 1 and truth_sheet is None and request.id_column is None:
        aligned = [sheet.without_repeating_ids() for sheet in aligned]  # nothing is joined on them
    sheets = iter(aligned)
    parts = [
        part
        for item in items
        for part in ([item] if isinstance(item, Part) else sheet_parts(next(sheets), request))
    ]
    if len(parts) > 1 and all(part.ids is None for part in parts) and len(inputs) > 1:
        request.notes.append("No file has sample IDs, so rows were matched by their position.")
    return with_unique_names([piece for part in parts for piece in split_by_prefix(part, request)])


def _choices(request: Request, groups: Mapping[str, Names], embed: Any, like: Any) -> Choices:
    if like is not None and not hasattr(like, "schema_"):
        raise InputError("`like=` takes a model that was fitted or loaded.")
    if not isinstance(groups, Mapping):
        raise InputError('Give `groups=` as a dict, such as {"body": ["height", "mass"]}.')
    if groups and request.prefixes:
        raise InputError(f"Give either {option('groups')} or {option('prefixes')}, not both.")
    fitted = Choices() if like is None else like.schema_.choices()
    return replace(
        fitted,
        groups={str(view): _names(columns) for view, columns in groups.items()},
        text=request.text,
        include={*request.include, *fitted.include},
        embed=None if embed is None else str(embed),
    )


def _check_choices_were_used(parts: list[Part], choices: Choices) -> None:
    encodings = [part.encoding for part in parts if part.encoding is not None]
    columns = [column for each in encodings for column in each.columns]
    plain = (part.features for part in parts if part.encoding is None and part.features is not None)
    for pattern in chain(*choices.groups.values()):
        if not members([pattern], columns):
            raise InputError(
                f"{option('groups')} names {pattern!r}, which is no column of features. "
                f"The choices are: {quoted(dict.fromkeys(chain(columns, *plain)), 40)}."
            )
    if choices.embed and not any(each.is_text for each in encodings):
        raise InputError(
            f"{option('embed')} needs a column of free text, and none looks like it. "
            f"Name one in {option('text')}."
        )


def _make_names_unique(found: list[tuple[Path, Sheet | Part]]) -> None:
    """Tell equal names apart by their files' names, or else by their folders'."""
    for qualifier in (stem, lambda path: path.resolve().parent.name, lambda path: path.name):
        by_name = Counter(item.name for _, item in found)
        by_both = Counter((item.name, qualifier(path)) for path, item in found)
        for path, item in found:
            if by_name[item.name] > by_both[item.name, qualifier(path)]:
                item.name = f"{qualifier(path)}:{item.name}"


def _picked(parts: list[Part], request: Request) -> list[Part]:
    names = request.offer("views", [part.name for part in parts])
    request.check_all_found("views")
    if not request.views:
        return without_controls(parts, request.notes)
    by_name = {part.name: part for part in parts}
    picked = [by_name.pop(name) for name in [*names, *request.obsm] if name in by_name]
    if by_name:
        request.notes.append(f"Unused, as they were not picked: the views {quoted(by_name)}.")
    return picked


def _checked_inputs(paths: Sequence[Any]) -> list[Any]:
    inputs = [Path(p).expanduser() if isinstance(p, str | PathLike) else p for p in paths]
    is_known = (isinstance(p, Path) or is_frame(p) or is_anndata(p) or is_mudata(p) for p in inputs)
    if not inputs or not all(is_known):
        raise InputError('Give one or more file names, as in read_views("rna.csv", "protein.csv").')
    for file, count in Counter(p.resolve() for p in inputs if isinstance(p, Path)).items():
        if count > 1:
            raise InputError(f"The file {file.name} is given {count} times. Give it once.")
    return inputs


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(map(str, names or ())))
