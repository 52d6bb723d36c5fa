"""Draw names in scripts that matplotlib's own font lacks, with any installed font that has them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import ParamSpec

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text

Arguments = ParamSpec("Arguments")


def with_fonts(plot: Callable[Arguments, Axes]) -> Callable[Arguments, Axes]:
    @wraps(plot)
    def drawing(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Axes:
        ax = plot(*args, **kwargs)
        for text in ax.figure.findobj(Text):
            if not text.get_text().isascii():
                own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
                lacking = [
                    c for c in text.get_text() if c.isprintable() and not own.get_char_index(ord(c))
                ]
                families = [family for character in lacking if (family := _family_with(character))]
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
        return ax

    return drawing


@cache
def _fonts() -> list[font_manager.FontEntry]:
    """List plain fonts, with those that were installed after matplotlib made its own list."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        with suppress(OSError, RuntimeError, NotImplementedError):
            manager.addfont(path)
    plain = [
        entry
        for entry in manager.ttflist
        if entry.style == "normal" and "Last Resort" not in entry.name
    ]
    return sorted(plain, key=lambda entry: (entry.weight not in (400, "normal"), entry.name))


@cache
def _family_with(character: str) -> str | None:
    for entry in _fonts():
        with suppress(OSError, RuntimeError):
            if font_manager.get_font(entry.fname).get_char_index(ord(character)):
                return entry.name
    return None
