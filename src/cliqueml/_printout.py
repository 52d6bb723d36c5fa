"""What a result prints is a list of lines and tables, which a terminal and a notebook both show."""

import html
from collections.abc import Iterable
from typing import TypeAlias

import pandas as pd

from cliqueml._terminal import printable

#: None is left out, and an empty line parts paragraphs.
Printout: TypeAlias = Iterable[str | pd.DataFrame | None]


def as_text(printout: Printout) -> str:
    lines = []
    for part in printout:
        if isinstance(part, pd.DataFrame):  # pandas spells out the line breaks within a table.
            lines += part.to_string().split("\n")
        elif part is not None:
            lines.append(part)
    return "\n".join(map(printable, lines))


def as_html(printout: Printout) -> str:
    """The classes keep notebooks from reading the text between two dollar signs as mathematics."""
    parts = [part for part in printout if part is not None]
    body = (f"{html.escape(one)}<br>" if isinstance(one, str) else one.to_html() for one in parts)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(body)}</div>'
