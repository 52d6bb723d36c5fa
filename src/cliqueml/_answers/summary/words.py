"""A result as a whole in words: the run, the model's quality and the leading features."""

from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.directions.pushes import with_class_weights
from cliqueml._answers.formatting import capitalised, joined, listed
from cliqueml._answers.summary.loss_words import mean_loss, measure_of, rises
from cliqueml._answers.summary.means import ranking_of
from cliqueml._question.tasks import ANOMALY, TASKS
from cliqueml._result.arguments import why_no_values
from cliqueml._result.result import Result
from cliqueml._result.run import STABILITY_ROWS, Run
from cliqueml._typing import Array

_MOST_LEADERS = 8
_MOST_SETS = 5
#: Where one class has this share of the rows, accuracy says little, and AUC stands in for it.
_LOPSIDED = 0.9


def importance_name(run: Run) -> str:
    title = measure_of(run).title
    return f"rise in {title}" if run.labelled else title


def run_sentence(result: Result) -> str:
    run = result.run
    (n, p) = result.values.shape
    unit = "pairs" if result.are_pairs else "features"
    task = result.task.title
    cv = run.cv
    if run.classes:
        task += f" of {len(run.classes)} classes"
    if run.task_inferred:
        task += " (inferred)"
    schemes: dict[Any, str] = {None: "already fitted", "oob": "out of bag"}
    scheme = f"{cv} folds" if isinstance(cv, int) else schemes.get(cv, cv)
    repeats = f" × {run.repeats} repeats" if run.repeats > 1 else ""
    n_source = run.sampled_from
    whole = f", sampled from {n_source:,}," if n_source > n else ""
    return (
        f"{n:,} rows{whole} × {p:,} {unit}; {task}; "
        f"{run.model}, {scheme}{repeats}; {result.engine} engine"
    )


def quality(result: Result) -> list[str]:
    """Say how good the model is. The stored score is of the whole run, even in a selection."""
    run = result.run
    if result.task is ANOMALY:
        return ["A higher anomaly score means a more unusual row, which need not be a wrong one."]
    if not run.labelled:
        return ["With no known outcome, this says what moves the model, not whether it is right."]
    lead = "On these rows" if run.cv is None else "On rows that it had not seen"
    auc = _auc_clause(result)
    score = _score_clause(run, has_auc=auc is not None)
    clauses = [one for one in (auc, _error_clause(result)) if one]
    if run.selected_from:
        lead = "In this selection"
    elif score:
        clauses.insert(0, score)
    if clauses:
        clauses[0] = f"{lead}, {clauses[0]}"
    if run.selected_from and score:
        whole = f"over all {run.selected_from:,} rows of the run, not just this selection"
        clauses.append(f"{whole}, {score}")
    return [f"{capitalised(clause)}." for clause in clauses]


def _score_clause(run: Run, has_auc: bool) -> str | None:
    score = run.score
    if score is None:
        return None
    value = score["value"]
    if score["metric"] == "concordance":
        return (
            f"it tells who lasts longer in {value:.1%} of pairs (concordance). Guessing gives 50%"
        )
    if score["metric"] != "accuracy":
        guess = TASKS[run.task].constant_guess
        clause = f"{score['metric']} is {value:.3f}. Always guessing {guess} gives 0"
        return None if run.loss_score else clause
    if has_auc and score["baseline"] >= _LOPSIDED:
        return None
    weighted = with_class_weights(run)
    return (
        f"its accuracy is {value:.1%}{weighted}. Always guessing the commonest class gives "
        f"{score['baseline']:.1%}"
    )


def _error_clause(result: Result) -> str | None:
    run = result.run
    measure = measure_of(run)
    loss = mean_loss(result, result.scored)
    if np.isnan(loss):
        return None
    subject = " in the predicted chances" if measure.in_points else ""
    clause = f"its {measure.name}{subject} is {measure.text(loss)}"
    own = run.loss_score
    score = own or run.score
    if score is None or run.selected_from is not None:
        return clause
    if own:
        clause += f". The best constant guess gives {measure.text(own['baseline'])}"
    elif measure.is_root and own is False and score["skill"] < 1 - 1e-9:
        clause += f". The best constant guess gives {measure.text(loss / (1 - score['skill']))}"
    if not own or measure.is_root:
        return clause
    skill = own["skill"]
    verdict = f"removes {skill:.0%} of" if skill >= 0 else f"adds {-skill:.0%} to"
    return f"{clause}, so the model {verdict} the avoidable loss"


def _auc_clause(result: Result) -> str | None:
    """Score the followed class against the rest, or else each class in turn."""
    chances = result.predictions
    if not result.task.has_classes or chances is None or result.run.scale == "label":
        return None
    rows = result.weighted_rows
    truth = result.true_classes[rows]
    scored = np.unique(result.followed[rows])
    if len(np.unique(truth)) < 2 or scored[0] not in truth:
        return None
    weights = result.design.weights[rows]
    auc = np.mean([_auc(chances[rows, k], truth == k, weights) for k in scored])
    return f"its AUC is {auc:.3f}, where guessing gives 0.5 and a perfect ranking gives 1"


def _auc(scores: Array, is_member: Array, weights: Array) -> float:
    """Ties count as half right."""
    ranks = np.unique(scores, return_inverse=True)[1]
    members, others = (np.bincount(ranks, weights * side) for side in (is_member, ~is_member))
    return float(members @ (others.cumsum() - others / 2) / (members.sum() * others.sum()))


def leaders(result: Result, tests: pd.DataFrame | None) -> list[str]:
    """Name the features that matter most, and say what the first does to the error."""
    if reason := why_no_values(result):
        return [reason]
    means = ranking_of(result)["mean"]
    large = means.index[means > 0.1 * means.iloc[0]][:_MOST_LEADERS]
    sizes = pd.DataFrame(rises(result, large, result.scored), large, ["rise", "low", "high"])
    clear = sizes[~(sizes.low <= 0)] if tests is None or result.are_pairs else sizes
    if tests is not None:
        clear = clear[tests.selected[clear.index].to_numpy()]
    clear = clear.head(4)
    names = [result.title(result.position(name)) for name in clear.index]
    if not names:
        if result.are_pairs:
            return ["No pair is both large and clearly real."]
        return ["No feature clearly matters to the model."]
    are_apart = (clear.low.to_numpy()[:-1] > clear.high.to_numpy()[1:]).all()
    most = f"most on {joined(names)}{', in that order' if are_apart else ''}"
    skips_some = not clear.index.equals(large[: len(clear)])
    subject = "Of those that clearly matter, the model" if skips_some else "The model"
    text = [f"{subject} relies {most if len(names) > 1 else f'mainly on {names[0]}'}."]
    if result.run.labelled:
        measure = measure_of(result.run)
        loss = mean_loss(result, result.scored)
        rise = f"from {measure.text(loss)} to {measure.text(loss + means[clear.index[0]])}"
        text.append(f"If {names[0]} {taken_away(result)}, the {measure.name} would go {rise}.")
    return text


def ties(result: Result) -> list[str]:
    """Name the members of the sets in a result's `in_sets`, with the most important set first."""
    sets = [name for name in ranking_of(result).index if result.is_set(result.position(name))]
    if not sets:
        return []
    lines = [
        "Some columns are tied: one nearly follows from the others. Each set counts as one feature."
    ]
    for name in sets[:_MOST_SETS]:
        leader, *others = result.columns[name]
        lines.append(f"{leader} is tied to {listed(others, 6)}.")
    n_more = len(sets) - _MOST_SETS
    return [*lines, f"Sets that matter less: {n_more:,} more."] if n_more > 0 else lines


def taken_away(result: Result) -> str:
    """Say what is done to a feature to measure it, after "If it"."""
    return "merely added up" if result.are_pairs else f"were {_swapped(result)}"


def _swapped(result: Result) -> str:
    if result.run.grid == "conditional":
        return "swapped for the values of similar rows"
    return "swapped for other rows' values"


def importance_key(result: Result) -> str:
    cause = "a pair merely adds up" if result.are_pairs else f"a feature is {_swapped(result)}"
    return f"Importance is the {importance_name(result.run)} when {cause}."


def firmness(result: Result) -> str | None:
    if result.firm is None or not len(result.scored):
        return None
    share = result.firm[result.scored].mean()
    text = f"{share:.0%} of the effects in single rows are firm: other training rows should not reverse them."
    is_sampled = (result.run.selected_from or len(result.scored)) > STABILITY_ROWS
    return (
        f"{text} A random {STABILITY_ROWS:,} rows set the bar for the rest." if is_sampled else text
    )
