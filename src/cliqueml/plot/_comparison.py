"""The plot of a comparison."""

import numpy as np
from matplotlib.axes import Axes

from cliqueml._messages import check_integer
from cliqueml._result import gap_words
from cliqueml._result.comparison import Comparison
from cliqueml.plot import _style as style
from cliqueml.plot._fonts import with_fonts


@with_fonts
def comparison(comparison: Comparison, *, k: int = 12, ax: Axes | None = None) -> Axes:
    """Draw the `k` features that carry most of the difference, each from its mean in a to that in b.

    The bar through b is the 95% interval of the difference.
    """
    if not isinstance(comparison, Comparison):
        raise TypeError(f"Pass a Comparison, from compare; got {type(comparison).__name__}.")
    gap = comparison._gap
    top = gap.table.head(check_integer("k", k, 1))
    shares = [f" ({share:.0%} of the gap)" * bool(share >= 0.1) for share in top.share_of_gap]
    labels = [f"{name}{share}" for name, share in zip(top.index, shares, strict=True)]
    ax = style.list_axes(ax, labels, 7.2, step=0.34, margin=2.0)
    lines = np.arange(len(top))
    ax.hlines(lines, top.a, top.b, color=style.GREY, linewidth=1, zorder=1)
    ax.hlines(
        lines, top.a + top.ci_low, top.a + top.ci_high, color=style.ORANGE, linewidth=5, alpha=0.35
    )
    dots = [
        ax.scatter(top[name], lines, color=colour, zorder=3)
        for name, colour in (("a", style.BLUE), ("b", style.ORANGE))
    ]
    style.legend(ax, dots, ["a", "b"], style.share_of(len(top), len(gap.table), "features"))
    style.zero_line(ax, vertical=True)
    ax.set_xlabel(style.text(gap_words.feature_title(gap), 60))
    ax.set_title(style.text(gap_words.verdict(gap), 56), loc="left", fontsize=10)
    return ax
