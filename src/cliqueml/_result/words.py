"""A result in words, for the terminal, notebooks and the report."""

from typing import Any

import numpy as np
import pandas as pd

from cliqueml._analysis.regions import Region
from cliqueml._method.effects import leading_class
from cliqueml._method.tasks import ANOMALY, TASKS
from cliqueml._note import Note, fill, option
from cliqueml._printout import Printout
from cliqueml._result import evidence
from cliqueml._result.contents import Contents
from cliqueml._result.figures import cell_text, joined, number
from cliqueml._result.pushes import (
    feature_sentences,
    following,
    output_name,
    prediction_name,
    prediction_text,
    with_class_weights,
)
from cliqueml._result.reasons import reasons
from cliqueml._result.sizes import loss_title, mean_loss, measure_of, rises, size_table
from cliqueml._typing import Array, Settings

INTERVALS = "Intervals hold for the models as fitted, not for new training rows."
_SHOWN = 8
#: Where one class has this share of the rows, accuracy says little, and AUC stands in for it.
_LOPSIDED = 0.9


def skipped_pairs(settings: Settings) -> Note | None:
    """The settings keep the reason as text, with advice after a semicolon if pairs can be had."""
    if "pairs_skipped" not in settings:
        return None
    reason, _, advice = settings["pairs_skipped"].partition(";")
    if not advice:
        return Note("pairs_skipped", f"Pairs were skipped, because {reason}.")
    anyway = fill("pass {} to find them anyway.", option("pairs", 10))
    return Note("pairs_skipped", f"Pairs were skipped, because {reason};", anyway)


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


def quality(contents: Contents) -> list[str]:
    """Say how good the model is. The stored score is of the whole run, even in a selection."""
    settings = contents.settings
    if contents.task is ANOMALY:
        return ["A higher anomaly score means a more unusual row, which need not be a wrong one."]
    if not settings["labelled"]:
        return ["With no known outcome, this says what moves the model, not whether it is right."]
    lead = "On these rows" if settings["cv"] is None else "On rows that it had not seen"
    auc = _auc_clause(contents)
    score = _score_clause(settings, has_auc=auc is not None)
    found = [auc, _error_clause(contents)]
    if n := settings.get("selected_from"):
        lead = "In this selection"
        found.append(score and f"over all {n:,} rows of the run, not just this selection, {score}")
    else:
        found.insert(0, score)
    clauses = [one for one in found if one]
    if clauses and not clauses[0].startswith("over all"):
        clauses[0] = f"{lead}, {clauses[0]}"
    return [f"{one[0].upper()}{one[1:]}." for one in clauses]


def _score_clause(settings: Settings, has_auc: bool) -> str | None:
    score = settings["score"]
    if score is None:
        return None
    value = score["value"]
    if score["metric"] == "concordance":
        return (
            f"it tells who lasts longer in {value:.1%} of pairs (concordance); guessing gives 50%"
        )
    if score["metric"] != "accuracy":
        guess = TASKS[settings["task"]].constant_guess
        clause = f"{score['metric']} is {value:.3f}; always guessing {guess} gives 0"
        return None if settings.get("loss_score") else clause
    if has_auc and score["baseline"] >= _LOPSIDED:
        return None
    weighted = with_class_weights(settings)
    return (
        f"its accuracy is {value:.1%}{weighted}; always guessing the commonest class gives "
        f"{score['baseline']:.1%}"
    )


def _error_clause(contents: Contents) -> str | None:
    settings = contents.settings
    measure = measure_of(settings)
    loss = mean_loss(contents, contents.scored)
    if np.isnan(loss):
        return None
    subject = " in the predicted chances" * (measure.is_root and measure.in_hundredths)
    clause = f"its {measure.name}{subject} is {measure.text(loss)}"
    own = settings.get("loss_score")
    score = own or settings["score"]
    if score is None or "selected_from" in settings:
        return clause
    if own:
        clause += f"; the best constant guess gives {measure.text(own['baseline'])}"
    elif measure.is_root and "loss_score" not in settings and score["skill"] < 1 - 1e-9:
        clause += f"; the best constant guess gives {measure.text(loss / (1 - score['skill']))}"
    if not own or measure.is_root:
        return clause
    skill = own["skill"]
    verdict = f"removes {skill:.0%} of" if skill >= 0 else f"adds {-skill:.0%} to"
    return f"{clause}, so the model {verdict} the avoidable loss"


def _auc_clause(contents: Contents) -> str | None:
    """Score the followed class against the rest, or else each class in turn."""
    chances = contents.predictions
    if not contents.task.has_classes or chances is None or contents.settings["scale"] == "label":
        return None
    rows = contents.weighted_rows
    truth = contents.true_classes[rows]
    scored = np.unique(contents.followed[rows])
    if len(np.unique(truth)) < 2 or scored[0] not in truth:
        return None
    weights = contents.design.weights[rows]
    auc = np.mean([_auc(chances[rows, k], truth == k, weights) for k in scored])
    name = "the rating of a class, on average,"
    if len(scored) == 1:
        name = prediction_name(following(contents, contents.settings["outputs"][scored[0]]))
    return (
        f"its AUC is {auc:.3f}: {name} is higher in a row of that class than in a row of another "
        f"{auc:.1%} of the time; guessing gives 50%"
    )


def _auc(scores: Array, is_member: Array, weights: Array) -> float:
    """Ties count as half right."""
    ranks = np.unique(scores, return_inverse=True)[1]
    members, others = (np.bincount(ranks, weights * side) for side in (is_member, ~is_member))
    return float(members @ (others.cumsum() - others / 2) / (members.sum() * others.sum()))


def leaders(contents: Contents) -> list[str]:
    """Name the features that matter most, and say what the first does to the error."""
    if reason := contents.why_no_values():
        return [reason]
    means = contents.ranking["mean"]
    large = means.index[means > 0.1 * means.iloc[0]][:_SHOWN]
    sizes = pd.DataFrame(rises(contents, large, contents.scored), large, ["rise", "low", "high"])
    tests = evidence.usual_tests(contents)
    clear = sizes[~(sizes.low <= 0)] if tests is None or contents.are_pairs else sizes
    if tests is not None:
        clear = clear[tests.selected[clear.index].to_numpy()]
    clear = clear.head(4)
    names = [contents.title(contents.position(name)) for name in clear.index]
    if not names:
        if contents.are_pairs:
            return ["No pair is both large and clearly real."]
        return ["No feature clearly matters to the model."]
    are_apart = (clear.low.to_numpy()[:-1] > clear.high.to_numpy()[1:]).all()
    most = f"most on {joined(names)}{', in that order' * bool(are_apart)}"
    skips_some = not clear.index.equals(large[: len(clear)])
    subject = "Of those that clearly matter, the model" if skips_some else "The model"
    text = [f"{subject} relies {most if len(names) > 1 else f'mainly on {names[0]}'}."]
    if contents.settings["labelled"]:
        measure = measure_of(contents.settings)
        loss = mean_loss(contents, contents.scored)
        rise = f"from {measure.text(loss)} to {measure.text(loss + means[clear.index[0]])}"
        text.append(f"If {names[0]} {taken_away(contents)}, the {measure.name} would go {rise}.")
    return text


def taken_away(contents: Contents) -> str:
    """Say what is done to a feature to measure it, after "If it"."""
    return "merely added up" if contents.are_pairs else f"were {_swapped(contents)}"


def _swapped(contents: Contents) -> str:
    if contents.settings["grid"] == "conditional":
        return "swapped for the values of similar rows"
    return "swapped for other rows' values"


def importance_key(contents: Contents) -> str:
    rise = "rise in " * contents.settings["labelled"] + measure_of(contents.settings).title
    cause = "a pair merely adds up" if contents.are_pairs else f"a feature is {_swapped(contents)}"
    return f"Importance is the {rise} when {cause}. {INTERVALS}"


def firmness(contents: Contents) -> str | None:
    if contents.firm is None or not len(contents.scored):
        return None
    share = contents.firm[contents.scored].mean()
    return (
        f"{share:.0%} of the rows' effects are firm: new training rows should not turn them round."
    )


def row_title(contents: Contents, i: int) -> str:
    label = contents.data.index[i]
    is_position = isinstance(label, int | np.integer) and label == i
    return f"Row {i}" if is_position else f"Row at position {i}, labelled {cell_text(label)}"


def unusual_rows(contents: Contents, n_rows: int = 5) -> list[str]:
    """Give a detector's highest scores, each with its first reason."""
    if contents.task is not ANOMALY or contents.are_pairs or not len(contents.scored):
        return []
    scores = contents.followed_prediction[contents.scored]
    lines = []
    if len(scores) > 1:
        of_sample = " of this sample" * (contents.settings.get("sampled_from", 0) > len(scores))
        median = contents.median(contents.followed_prediction, contents.scored)
        lines.append(f"The median score{of_sample} is {number(median)}. The highest:")
    for k in np.argsort(-scores, kind="stable")[:n_rows]:
        i = contents.scored[k]
        why = reasons(contents.select(np.array([i])), 1, "up").sentence
        reason = next(iter(why), "no single feature raises it.")
        lines.append(f"{row_title(contents, i)} (score {number(scores[k])}): {reason}")
    return lines


def outcome_sentence(contents: Contents, i: int) -> str:
    """Say what the model predicted for a row, and what was true."""
    outcome = contents.outcome(i)
    value = outcome["prediction"]
    name = prediction_name(contents, contents.followed[i])
    parts = [f"{name[0].upper()}{name[1:]} is {prediction_text(contents, value)}"]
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


def leading_table(contents: Contents, summary: pd.DataFrame) -> pd.DataFrame:
    top = summary.head(_SHOWN).dropna(subset="mean")
    table = size_table(contents, top.index, contents.scored).set_axis(top.index.rename(None))
    table["rows at zero"] = top.share_zero.map("{:.0%}".format).to_numpy()
    if top.direction.notna().any():
        table["direction"] = top.direction.map(cell_text).to_numpy()
    return table


def side_lines(contents: Contents, feature: Any, side: Array) -> pd.DataFrame:
    """Write the line of a contrast for one `side`, which is a mask of the scored rows."""
    rows = contents.scored[side]
    table = size_table(contents, [feature], rows)
    if contents.settings["labelled"]:
        measure = measure_of(contents.settings)
        table.insert(0, measure.name, measure.text(mean_loss(contents, rows)))
    return table


def direction_key(contents: Contents) -> str | None:
    if contents.effects is None:
        return None
    if contents.settings["output"] is None:
        return 'Each class has directions of its own: see summary(by="target"), or pass output=.'
    return f"Direction is that of {output_name(contents)}."


def printout(contents: Contents, summary: pd.DataFrame) -> Printout:
    return [
        f"Explanation: {run_sentence(contents)}",
        *quality(contents),
        *unusual_rows(contents, 3),
        *leaders(contents),
        importance_key(contents),
        direction_key(contents),
        leading_table(contents, summary) if len(contents.scored) else None,
        f"... and {len(summary) - _SHOWN:,} more features" if len(summary) > _SHOWN else None,
        *feature_sentences(contents, summary.index[:3]),
        firmness(contents),
        *(f"Note: {note}" for note in contents.notes),
    ]
