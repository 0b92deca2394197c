"""HTML in which everything is escaped unless it is marked as markup."""

from collections.abc import Iterable
from html import escape

from striate.text import printable


class Markup(str):
    """Text that is already HTML."""


def joined(*children: object) -> Markup:
    """Lists and generators are flattened."""
    return Markup("".join(map(_rendered, children)))


def _rendered(child: object) -> str:
    if isinstance(child, Markup):
        return child
    if isinstance(child, Iterable) and not isinstance(child, str | bytes):
        return joined(*child)
    return escape(printable(child))


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """An element. `class_` stands for `class`."""
    written = "".join(f' {key.rstrip("_")}="{escape(printable(value))}"' for key, value in attributes.items())
    return Markup(f"<{name}{written}>{joined(*children)}</{name}>")
