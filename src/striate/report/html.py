"""A page as one HTML file that runs no script."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from striate.report import charts, thumbnails
from striate.report.blocks import Row
from striate.text import printable

_MOST_TABLE_ROWS = 200


def render(title: str, facts: Mapping[str, str], rows: Sequence[Row]) -> str:
    style = Markup(files("striate.report").joinpath("templates/page.css").read_text("utf-8"))
    page = _environment().get_template("page.html")
    return page.render(title=title, facts=facts, rows=rows, style=style)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("striate.report"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        undefined=StrictUndefined,
        optimized=False,  # a page is filled once, so folding its constants costs more than it saves
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["most_table_rows"] = _MOST_TABLE_ROWS
    environment.filters |= {
        "kind": lambda block: type(block).__name__.lower(),
        "laid_out": charts.lay_out,
        "thumbnails": thumbnails.data_urls,
        "path_pieces": lambda path: re.split("(?<=/)", path),
    }
    return environment
