"""A result in words, for the terminal, notebooks and the report."""

import html
from typing import Any

import pandas as pd

from cliqueml._analysis.regions import Region
from cliqueml._analysis.rules import format_value
from cliqueml._method.losses import LOSSES
from cliqueml._method.tasks import TASKS
from cliqueml._result.contents import Contents
from cliqueml._typing import Settings

_SHOWN = 8


def number(value: float) -> str:
    """Write three significant digits, without an exponent where that is readable."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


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
    if score is None:
        return None
    leads: dict[Any, str] = {None: "On these rows,", "oob": "Out-of-bag"}
    lead = leads.get(settings["cv"], "Cross-validated")
    if score["metric"] == "accuracy":
        value = score["value"]
        baseline = score["baseline"]
        return f"{lead} accuracy is {value:.1%}; always guessing the commonest class gives {baseline:.1%}."
    guess = TASKS[settings["task"]].constant_guess
    return f"{lead} {score['metric']} is {score['value']:.3f}; always guessing {guess} gives 0."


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


def leading_table(summary: pd.DataFrame) -> pd.DataFrame:
    top = summary.head(_SHOWN)
    spans = [
        f"{number(low)} to {number(high)}"
        for low, high in zip(top.ci_low, top.ci_high, strict=True)
    ]
    columns = {
        "mean": top["mean"].map(number),
        "95% interval": spans,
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
