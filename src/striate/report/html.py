"""A page as one HTML file that runs no script."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from striate.report import charts, thumbnails
from striate.report.blocks import Row
from striate.report.template_cache import TemplateCache
from striate.text import printable

_TEMPLATES = Path(__file__).with_name("templates")
_MOST_TABLE_ROWS = 200


def render(title: str, facts: Mapping[str, str], rows: Sequence[Row]) -> str:
    style = Markup((_TEMPLATES / "page.css").read_text("utf-8"))
    page = _environment().get_template("page.html")
    return page.render(title=title, facts=facts, rows=rows, style=style)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        bytecode_cache=TemplateCache(set_up_in=Path(__file__)),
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
