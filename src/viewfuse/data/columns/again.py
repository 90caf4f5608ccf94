"""Views that were read without a model, made again from their cells as the model's were."""

from copy import copy

from viewfuse.data.checks import sample_name
from viewfuse.data.columns.choices import Choices
from viewfuse.data.columns.encoding import Origin
from viewfuse.data.columns.table import fitted_encodings, table_parts
from viewfuse.data.container import Views
from viewfuse.data.join import Part, join


def encoded_again(views: Views, choices: Choices) -> Views:
    by_table: dict[str | int, list[Part]] = {}
    for view, encoding in enumerate(views.encodings):
        by_table.setdefault(encoding.table if encoding else view, []).append(_part(views, view))
    parts = [part for own in by_table.values() for part in _parts_again(own, choices)]
    again = copy(views)
    vars(again).pop("row_hashes", None)
    joined = join(parts)
    for name in ("names", "tables", "features", "present", "encodings", "cells"):
        setattr(again, name, getattr(joined, name))
    again._survey = None
    return again


def _part(views: Views, view: int) -> Part:
    name = views.names[view]
    content = views.tables[view], views.ids, views.features[view], views.present[:, view]
    return Part(name, f"view {name!r}", *content, views.encodings[view], views.cells[view])


def _parts_again(parts: list[Part], choices: Choices) -> list[Part]:
    """For the views of one table."""
    first = parts[0]
    if first.encoding is None or all(part.encoding in choices.fitted.values() for part in parts):
        return parts
    cells, name = first.cells, first.encoding.table
    # A lone view is made again in any case, since a model may need a column that is constant here.
    if len(parts) > 1 and not fitted_encodings(cells, name, choices)[0]:
        return parts

    def place(row: int, column: int) -> str:
        return f"{sample_name(first.ids, row)}, column {cells.columns[column]!r}"

    return table_parts(cells, name, first.ids, Origin(first.source, place), choices, [])
