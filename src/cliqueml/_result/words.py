"""A result in words, for the terminal, notebooks and the report."""

import html
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.regions import Region
from cliqueml._analysis.rules import format_value
from cliqueml._method.losses import LOSSES
from cliqueml._method.tasks import TASKS
from cliqueml._result.contents import Contents
from cliqueml._typing import Score, Settings

_SHOWN = 8
_REWORD: ContextVar[Callable[[str], str]] = ContextVar("reword", default=str)


@contextmanager
def notes_reworded(reword: Callable[[str], str]) -> Iterator[None]:
    """Show notes in the words of another interface. What is stored stays in Python's."""
    token = _REWORD.set(reword)
    try:
        yield
    finally:
        _REWORD.reset(token)


def shown_notes(contents: Contents) -> list[str]:
    return [_REWORD.get()(note) for note in contents.notes]


def number(value: float) -> str:
    """Write three significant digits, without an exponent where that is readable."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def numbers(values: Iterable[float]) -> list[str]:
    """Write a column in one format: all with an exponent, or none. The largest number decides."""
    column = [float(value) for value in values]
    largest = max((abs(value) for value in column if math.isfinite(value)), default=0.0)
    if largest >= 1e12 or 0 < largest < 1e-3:
        return [f"{value:.2e}" if value else "0" for value in column]
    return [_plain(value) for value in column]


def _plain(value: float) -> str:
    if abs(value) >= 999.5:
        return f"{value:,.0f}"
    return np.format_float_positional(round(value, 8) + 0.0, 3, fractional=False, trim="-")


def cell_text(value: Any) -> str:
    """Write a cell of the data, or a group's cells."""
    if isinstance(value, tuple):
        return f"({', '.join(map(cell_text, value[:4]))}{', …' * (len(value) > 4)})"
    if pd.isna(value):
        return "missing"
    return f"{value:.5g}" if pd.api.types.is_float(value) else format_value(value)


def loss_label(settings: Settings) -> str:
    name = LOSSES[settings["loss"]].title if settings["loss"] in LOSSES else "custom loss"
    return f"rise in {name}" if settings["labelled"] else f"change in output ({name})"


def run_sentence(contents: Contents) -> str:
    settings = contents.settings
    (n, p) = contents.values.shape
    task = contents.task.title
    cv = settings["cv"]
    if settings["classes"]:
        task += f" of {len(settings['classes'])} classes"
    schemes: dict[Any, str] = {None: "already fitted", "oob": "out of bag"}
    scheme = f"{cv} folds" if isinstance(cv, int) else schemes.get(cv, cv)
    repeats = f" × {settings['repeats']} repeats" if settings["repeats"] > 1 else ""
    whole = (
        f", sampled from {settings['sampled_from']:,},"
        if settings.get("sampled_from", 0) > n
        else ""
    )
    return (
        f"{n:,} rows{whole} × {p:,} features; {task}{' (inferred)' * settings['task_inferred']}; "
        f"{settings['model']}, {scheme}{repeats}; {contents.engine} engine"
    )


def score_sentence(settings: Settings) -> str | None:
    score = settings["score"]
    leads: dict[Any, str] = {None: "On these rows,", "oob": "Out-of-bag"}
    lead = leads.get(settings["cv"], "Cross-validated")
    own = settings.get("loss_score")
    if score is not None and score["metric"] == "accuracy":
        accuracy = (
            f"{lead} accuracy is {score['value']:.1%}; always guessing the commonest class gives "
            f"{score['baseline']:.1%}."
        )
        return f"{accuracy} {_skill_sentence('The', own)}" if own else accuracy
    if own:
        return _skill_sentence(lead, own)
    if score is None:
        return None
    guess = TASKS[settings["task"]].constant_guess
    return f"{lead} {score['metric']} is {score['value']:.3f}; always guessing {guess} gives 0."


def _skill_sentence(lead: str, score: Score) -> str:
    value, baseline = numbers([score["value"], score["baseline"]])
    skill = score["skill"]
    verdict = f"removes {skill:.0%} of" if skill >= 0 else f"adds {-skill:.0%} to"
    return (
        f"{lead} {score['metric']} is {value}; the best constant guess gives {baseline}, so the "
        f"model {verdict} the avoidable loss."
    )


def leaders_sentence(summary: pd.DataFrame) -> str:
    means = summary["mean"]
    clear = summary[(means > 0.1 * means.iloc[0]) & ~(summary.ci_low <= 0)]
    names = [str(name) for name in clear.index[:4]]
    if not names:
        return "No feature clearly matters to the model."
    if len(names) == 1:
        return f"The model relies mainly on {names[0]}."
    return f"The model relies most on {', '.join(names[:-1])} and {names[-1]}, in that order."


def by_effect(regions: list[Region]) -> list[Region]:
    """Put first the regions that make the largest difference in loss."""
    return sorted(regions, key=lambda region: region.mean_outside - region.mean_inside)


def summary_figures(summary: pd.DataFrame) -> list[tuple[str, str]]:
    """Write each feature's mean and its interval, all in one format."""
    texts = numbers(summary[["mean", "ci_low", "ci_high"]].to_numpy().ravel())
    return [(texts[k], f"{texts[k + 1]} to {texts[k + 2]}") for k in range(0, len(texts), 3)]


def leading_table(summary: pd.DataFrame) -> pd.DataFrame:
    top = summary.head(_SHOWN)
    figures = summary_figures(top)
    columns = {
        "mean": [mean for mean, _ in figures],
        "95% interval": [span for _, span in figures],
        "rows at zero": top.share_zero.map("{:.0%}".format),
    }
    return pd.DataFrame(columns, top.index.rename(None))


def _lines(contents: Contents, summary: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Give the lines above and below the table of leading features."""
    above = [
        f"Explanation: {run_sentence(contents)}",
        score_sentence(contents.settings),
        f"Importance is the {loss_label(contents.settings)}.",
    ]
    below = [f"... and {len(summary) - _SHOWN:,} more features"] * (len(summary) > _SHOWN)
    return [line for line in above if line], below + [f"Note: {note}" for note in contents.notes]


def as_text(contents: Contents, summary: pd.DataFrame) -> str:
    above, below = _lines(contents, summary)
    return "\n".join([*above, leading_table(summary).to_string(), *below])


def as_html(contents: Contents, summary: pd.DataFrame) -> str:
    above, below = ("<br>".join(map(html.escape, lines)) for lines in _lines(contents, summary))
    table = leading_table(summary).to_html()
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{above}</p>{table}<p>{below}</p></div>'
