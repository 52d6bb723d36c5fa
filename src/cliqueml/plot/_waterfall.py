"""One row's prediction as parts that add up."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cliqueml._answers.formatting import capitalised, numbers_alike, with_unit
from cliqueml._answers.output_scale import prediction_scale
from cliqueml._answers.reasons.one_row import row_title, with_value
from cliqueml._answers.shapley.parts import parts_of, rest_name, typical_and_rest
from cliqueml._api.explanation import Explanation, result_of
from cliqueml._messages import check_integer
from cliqueml._result.arguments import find_row
from cliqueml._result.labels import Labels
from cliqueml._result.result import Result
from cliqueml.plot import _style as style


@style.finished
def waterfall(
    explanation: Explanation,
    row: int,
    k: int = 10,
    *,
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the features lead from the typical prediction to one row's. The bars add up.

    It needs ``shapley=True``. The bars are in the units of the prediction, such as points of a chance.
    A set of tied columns has one bar.

    Parameters
    ----------
    explanation : Explanation
    row : int
        The row's position.
    k : int, default=10
        How many features get a bar of their own. The others share one.
    labels : mapping, optional
        Words to show for columns, the target and its classes.
    ax : Axes, optional

    Examples
    --------
    >>> import cliqueml as cq
    >>> exp = cq.explain("boosting", *cq.datasets.and_gate(), shapley=True)
    >>> ax = cq.plot.waterfall(exp, 17)
    """
    result = result_of(explanation, labels).in_sets
    i = find_row(result, row)
    scale = prediction_scale(result)
    typical, steps = _steps(result, i, check_integer("k", k, 1))
    sizes = scale.factor * np.array([size for _, size in steps])
    levels = scale.factor * typical + np.cumsum([0, *sizes])
    start, end, *amounts = numbers_alike([levels[0], levels[-1], *sizes], np.abs(sizes).max())

    ax = style.list_axes(ax, ["Typical", *(name for name, _ in steps), "This row"], 7.4, 0.36, 1.4)
    lines = np.arange(1, len(steps) + 1)
    colours = np.where(sizes < 0, style.ORANGE, style.BLUE)
    ax.barh(lines, sizes, 0.66, levels[:-1], color=colours, zorder=2)
    ax.vlines(levels, np.arange(len(levels)), np.arange(len(levels)) + 1, style.GREY, linewidth=0.8)
    ax.plot(levels[[0, -1]], [0, len(levels)], "o", color="black", markersize=6)
    texts = [with_unit(start, scale.level_unit)]
    texts += [with_unit(one if one[0] == "-" else f"+{one}", scale.unit) for one in amounts]
    texts += [with_unit(end, scale.level_unit)]
    rights = [levels[0], *np.maximum(levels[:-1], levels[1:]), levels[-1]]
    for line, (text, x) in enumerate(zip(texts, rights, strict=True)):
        weight = "normal" if 0 < line <= len(steps) else "bold"
        label = style.text(text.replace("-", "\N{MINUS SIGN}", 1) if text[0] == "-" else text)
        ax.annotate(
            label, (x, line), (7, 0), textcoords="offset points", va="center", weight=weight
        )
    span = np.ptp(levels) or 1
    ax.set_xlim(levels.min() - 0.05 * span, levels.max() + 0.3 * span)
    ticks = MaxNLocator(5).tick_values(*ax.get_xlim())
    low, high = np.clip(ax.get_xlim(), 0, 100) if scale.level_unit == "%" else ax.get_xlim()
    ticks = [tick for tick in ticks if low <= tick <= high]
    ax.set_xticks(ticks, [style.text(with_unit(f"{x:,.10g}", scale.level_unit)) for x in ticks])
    ax.set_xlabel(style.text(capitalised(scale.name(result.followed[i])), 70))
    ax.set_title(style.text(row_title(result, i), 60), loc="left")
    style.remark(ax, "The parts are sampled" if result.run.shapley == "sampled" else None)
    return ax


def _steps(result: Result, i: int, k: int) -> tuple[float, list[tuple[str, float]]]:
    """Give the typical prediction, and the name and size of each bar."""
    parts = parts_of(result, [i])[0]
    (typical,), (rest,) = typical_and_rest(result, np.array([i]))
    order = np.argsort(-np.abs(parts), kind="stable")
    k += len(order) == k + 1  # A single other feature might as well be named.
    steps = [(with_value(result, f, i), parts[f]) for f in order[:k]]
    if len(others := order[k:]):
        steps.append((f"{len(others):,} other features", parts[others].sum()))
    if name := rest_name(result):
        steps.append((capitalised(name), rest))
    return typical, steps
