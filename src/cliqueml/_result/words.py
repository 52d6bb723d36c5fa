"""A result in words, for the terminal, notebooks and the report."""

import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.regions import Region
from cliqueml._method.effects import leading_class
from cliqueml._method.losses import LOSSES
from cliqueml._method.tasks import TASKS
from cliqueml._note import Note, fill, option
from cliqueml._result.contents import Contents
from cliqueml._result.figures import cell_text, joined, number, numbers
from cliqueml._result.pushes import feature_sentences, output_name, prediction_name
from cliqueml._typing import Score, Settings

_SHOWN = 8
_REWORD: ContextVar[Callable[[Note], Note]] = ContextVar("reword")


@contextmanager
def notes_reworded(reword: Callable[[Note], Note]) -> Iterator[None]:
    """Show notes in the words of another interface. What is stored stays in Python's."""
    token = _REWORD.set(reword)
    try:
        yield
    finally:
        _REWORD.reset(token)


def reworded(note: Note) -> Note:
    """Give a note whose finding and advice are strings, in the current reader's words."""
    reword = _REWORD.get(None)
    return note.worded(as_command=False) if reword is None else reword(note)


def skipped_pairs(settings: Settings) -> Note | None:
    """The settings keep the reason as text, with advice after a semicolon if pairs can be had."""
    if "pairs_skipped" not in settings:
        return None
    reason, _, advice = settings["pairs_skipped"].partition(";")
    if not advice:
        return Note("pairs_skipped", f"Pairs were skipped, because {reason}.")
    anyway = fill("pass {} to find them anyway.", option("pairs", 10))
    return Note("pairs_skipped", f"Pairs were skipped, because {reason};", anyway)


def loss_title(settings: Settings) -> str:
    name = LOSSES[settings["loss"]].title if settings["loss"] in LOSSES else "custom loss"
    if "loss_parameter" in settings:
        name += f" at {', '.join(f'{one:g}' for one in np.ravel(settings['loss_parameter']))}"
    return name


def loss_label(settings: Settings) -> str:
    name = loss_title(settings)
    return f"rise in {name}" if settings["labelled"] else f"change in output ({name})"


def run_sentence(contents: Contents) -> str:
    settings = contents.settings
    (n, p) = contents.values.shape
    unit = "pairs" if contents.are_pairs else "features"
    task = contents.task.title
    cv = settings["cv"]
    if settings["classes"]:
        task += f" of {len(settings['classes'])} classes"
    schemes: dict[Any, str] = {None: "already fitted", "oob": "out of bag"}
    scheme = f"{cv} folds" if isinstance(cv, int) else schemes.get(cv, cv)
    repeats = f" × {settings['repeats']} repeats" if settings["repeats"] > 1 else ""
    n_source = settings.get("sampled_from", 0)
    whole = f", sampled from {n_source:,}," if n_source > n else ""
    return (
        f"{n:,} rows{whole} × {p:,} {unit}; {task}{' (inferred)' * settings['task_inferred']}; "
        f"{settings['model']}, {scheme}{repeats}; {contents.engine} engine"
    )


def whole_run(settings: Settings) -> str | None:
    """Name the rows that the scores cover, if these rows are only a selection of them."""
    if "selected_from" not in settings:
        return None
    return f"Over all {settings['selected_from']:,} rows of the run, not just this selection"


def score_sentence(settings: Settings) -> str | None:
    score = settings["score"]
    leads: dict[Any, str] = {None: "On these rows,", "oob": "Out-of-bag"}
    lead = leads.get(settings["cv"], "Cross-validated")
    if whole := whole_run(settings):
        lead = f"{whole}," if settings["cv"] is None else f"{whole}, {lead.lower()}"
    own = settings.get("loss_score")
    if own and (score is None or score["metric"] not in ("accuracy", "concordance")):
        return _skill_sentence(lead, own)
    if score is None:
        return None
    sentence = f"{lead} {score['metric']} is {_against_guessing(score, settings['task'])}."
    return f"{sentence} {_skill_sentence('The', own)}" if own else sentence


def _against_guessing(score: Score, task: str) -> str:
    value = score["value"]
    if score["metric"] == "accuracy":
        return f"{value:.1%}; always guessing the commonest class gives {score['baseline']:.1%}"
    if score["metric"] == "concordance":
        return (
            f"{value:.3f}: the share of pairs in which the model tells who lasts longer, where "
            "guessing gives 0.5"
        )
    return f"{value:.3f}; always guessing {TASKS[task].constant_guess} gives 0"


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
    leaders = clear.head(len(names))
    are_apart = (leaders.ci_low.to_numpy()[:-1] > leaders.ci_high.to_numpy()[1:]).all()
    return f"The model relies most on {joined(names)}{', in that order' * bool(are_apart)}."


def row_title(contents: Contents, i: int) -> str:
    label = contents.data.index[i]
    is_position = isinstance(label, int | np.integer) and label == i
    return f"Row {i}" if is_position else f"Row at position {i}, labelled {cell_text(label)}"


def outcome_sentence(contents: Contents, i: int) -> str:
    """Say what the model predicted for a row, and what was true."""
    outcome = contents.outcome(i)
    value = outcome["prediction"]
    is_share = contents.settings["scale"] in ("probability", "label")
    name = prediction_name(contents, contents.followed[i])
    parts = [f"{name[0].upper()}{name[1:]} is {f'{value:.1%}' if is_share else number(value)}"]
    if contents.settings["output"] is None and contents.predictions is not None:
        chosen = int(leading_class(contents.predictions[[i]])[0])
        if chosen != contents.followed[i]:
            parts.append(f"the model chose {cell_text(contents.settings['outputs'][chosen])}")
    if isinstance(outcome["truth"], tuple):
        time, event = outcome["truth"]
        parts.append(f"{'the event came' if event else 'it was censored'} at {cell_text(time)}")
    elif outcome["truth"] is not None:
        parts.append(f"the truth is {cell_text(outcome['truth'])}")
    return f"{'; '.join(parts)}."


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
    if top.direction.notna().any():
        columns["direction"] = top.direction.map(cell_text)
    return pd.DataFrame(columns, top.index.rename(None))


def direction_key(contents: Contents) -> str | None:
    if contents.effects is None:
        return None
    if contents.settings["output"] is None:
        return 'Each class has directions of its own: see summary(by="target"), or pass output=.'
    return f"Direction is that of {output_name(contents)}."


def _lines(contents: Contents, summary: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Give the lines above and below the table of leading features."""
    above = [
        f"Explanation: {run_sentence(contents)}",
        score_sentence(contents.settings),
        f"Importance is the {loss_label(contents.settings)}"
        + ", against the values of similar rows" * (contents.settings["grid"] == "conditional")
        + ".",
        direction_key(contents),
    ]
    below = [f"... and {len(summary) - _SHOWN:,} more features"] * (len(summary) > _SHOWN)
    below += feature_sentences(contents, summary.index[:3])
    return [line for line in above if line], below + [f"Note: {note}" for note in contents.notes]


def as_text(contents: Contents, summary: pd.DataFrame) -> str:
    above, below = _lines(contents, summary)
    return "\n".join([*above, leading_table(summary).to_string(), *below])


def as_html(contents: Contents, summary: pd.DataFrame) -> str:
    above, below = ("<br>".join(map(html.escape, lines)) for lines in _lines(contents, summary))
    table = leading_table(summary).to_html()
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{above}</p>{table}<p>{below}</p></div>'
