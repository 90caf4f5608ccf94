"""Fill a page's template. Users' text is escaped unless the template says otherwise."""

from importlib.resources.abc import Traversable
from typing import Any

import jinja2

from viewfuse.report.wording import printable


def render_template(folder: Traversable, /, **values: Any) -> str:
    """The folder's page.html, with its page.css as `style`."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"name": printable, "figure": _figure}
    template = environment.from_string((folder / "page.html").read_text("utf-8"))
    return template.render(values, style=(folder / "page.css").read_text("utf-8"))


def _figure(value: float | str | None, form: str = ".2f") -> str:
    """The summary has infinity as text."""
    if value == "inf":
        return "\N{INFINITY}"
    return "\N{EN DASH}" if value is None else format(value, form)
