"""Notes on the model and on what we chose. Each check gives one `Note` or none."""

import numpy as np

from cliqueml._answers.formatting import number
from cliqueml._answers.summary.class_weights import is_explicit
from cliqueml._data.table import evenly_spaced
from cliqueml._messages import Mismatch, listing, show
from cliqueml._models.calling.columns import names_for
from cliqueml._models.calling.predictor import to_matrix
from cliqueml._models.held_out import Fold, HeldOut
from cliqueml._note import NAMED_GROUPS, Note, Text, fill, option
from cliqueml._question.question import LEAST_CHANCE
from cliqueml._result.run import Run
from cliqueml._sweep.sweeper import Answers
from cliqueml._typing import Array

#: Below this many rows, a poor score or a high correlation is no surprise.
FEWEST_ROWS = 30
_FEWEST_TREES = 10
_NAMED_CLASSES = 10
#: Fewer classes than this fall in order by luck too often.
_FEWEST_COUNTS = 5
#: The step between float32 outputs, over the residuals, from which values move by about 1%.
_COARSE = 0.005
_DETERMINED = 0.95
_REGRESSION = option("task", "regression")
_CHECK_ORDER = (
    "A likely cause is the order of the columns, which the model has no names to confirm. Give "
    "them in the order that it was trained on."
)


def weighted_classes(answers: Answers, run: Run) -> Note | None:
    if not (weights := run.class_weight):
        return None
    named = [f"{number(weight)} for {show(label)}" for label, weight in weights.items()]
    text = ", ".join(named if len(named) <= _NAMED_CLASSES else [*named[:_NAMED_CLASSES], "..."])
    finding = f"summaries, tests and score use class weights: {text}. Each row's values do not."
    opening = "The"
    if not is_explicit(answers.sweeper.options.class_weight):
        favoured = show(max(weights, key=weights.__getitem__))
        opening = f"The model predicts class {favoured} more than it occurs in these rows. So the"
    return Note("weighted_classes", f"{opening} {finding}", is_caution=False)


def engine_mismatch(answers: Answers, run: Run) -> Note | None:
    reason = answers.sweeper.fallback
    if not isinstance(reason, Mismatch):
        return None
    finding = f"The slower {answers.sweeper.engine} engine ran, because {reason}. The values are still right."
    return Note("engine_mismatch", finding)


def folds_by_time(answers: Answers, run: Run) -> Note | None:
    if (dates := run.folds_along) is None:
        return None
    finding = f"The target persists along {dates}, so the folds hold out stretches of time."
    return Note("folds_by_time", finding, is_caution=False)


def unscored_rows(answers: Answers, run: Run) -> Note | None:
    fold = answers.fold
    n = int((fold < 0).sum())
    if not n:
        return None
    finding = f"{n:,} of {len(fold):,} rows were never held out, so they have no values (NaN)."
    return Note("unscored_rows", finding)


def absent_classes(answers: Answers, run: Run) -> Note | None:
    held_out = answers.held_out
    target = held_out.target
    if target is None or target.classes is None:
        return None
    absent: set[int] = set()
    for fold in held_out.folds:
        if fold.train_rows is not None:
            trained = target.values[fold.train_rows]
            absent.update(np.setdiff1d(target.values[fold.test_rows], trained))
    if not absent:
        return None
    advice: Text = "Merge or drop rare classes."
    if _may_be_numbers(held_out):
        advice = fill(
            "If the target is a quantity, pass {}; if not, merge rare classes.", _REGRESSION
        )
    return Note(
        "absent_classes",
        f"Class {listing(target.classes[sorted(absent)])} is absent from a fold's training rows, "
        "so that model gives it probability 0 and its rows' values say little.",
        advice,
    )


def few_trees(answers: Answers, run: Run) -> Note | None:
    folds = answers.held_out.folds
    counts = [f.predictor.votes.sum(axis=0) for f in folds if f.predictor.votes is not None]
    n = int((np.sum(counts, axis=0) < _FEWEST_TREES).sum()) if counts else 0
    if not n:
        return None
    rows = f"{n:,} rows are out of bag for fewer than {_FEWEST_TREES} trees"
    return Note("few_trees", f"{rows}, so their values are noisy.", "Use more trees.")


def guessed_classes(answers: Answers, run: Run) -> Note | None:
    """Speak up when whole numbers that could be a quantity were read as classes.

    0, 1, 2, ... are the usual codes of classes, so they must also behave like a quantity.
    """
    held_out = answers.held_out
    if held_out.predictor.caution:  # Whatever wrapped the model made a guess of its own.
        return held_out.predictor.caution
    leader = answers.sweeper.grids[answers.sizes.argmax()].feature.columns[0]
    classes = held_out.predictor.classes
    if classes is None or not _may_be_numbers(held_out):
        return None
    are_codes = classes.tolist() == list(range(len(classes)))
    if are_codes and not _behave_like_counts(held_out, leader):
        return None
    finding = f"The target's {len(classes)} whole numbers were taken as classes (classification)."
    advice = fill("If they are a quantity, such as counts, pass {}.", _REGRESSION)
    return Note("guessed_classes", finding, advice)


def only_labels(answers: Answers, run: Run) -> Note | None:
    if run.scale != "label" and not answers.held_out.predictor.may_give_labels:
        return None
    return Note(
        "only_labels",
        "The model gives only labels, so this explains its votes, which are far coarser than chances.",
        "If it has probabilities, pass the classifier itself, or a function that returns them.",
        is_caution=False,
    )


def guessed_outputs(answers: Answers, run: Run) -> Note | None:
    """Speak up when two columns that look like times and events were read as quantities."""
    held_out = answers.held_out
    target = held_out.target
    if target is None or not held_out.fitting["task_inferred"] or target.horizon is not None:
        return None
    if target.task.categorical or target.values.shape[1] != 2:
        return None
    time, event = target.values.T
    if time.min() < 0 or set(np.unique(event)) != {0, 1}:
        return None
    finding = "The target's two columns were taken as quantities (regression)."
    advice = "If they are a time and an event, pass {}; if not, pass {} to confirm it."
    return Note("guessed_outputs", finding, fill(advice, option("task", "survival"), _REGRESSION))


def _may_be_numbers(held_out: HeldOut) -> bool:
    classes = held_out.predictor.classes
    inferred = held_out.fitting["task_inferred"]
    return inferred and classes is not None and classes.dtype.kind in "iuf" and len(classes) > 2


def _behave_like_counts(held_out: HeldOut, leader: int) -> bool:
    """Say whether the classes thin out from one peak, or line up along the leading feature."""
    target = held_out.target
    if target is None or target.n_outputs < _FEWEST_COUNTS:
        return False
    counts = np.bincount(target.values, minlength=target.n_outputs)
    rises = np.diff(np.sqrt(counts))  # Each has a standard error of 0.7.
    rises[: counts.argmax()] *= -1
    if counts.max() > 4 * counts[-1] and rises.max() < 1.5:
        return True
    column = held_out.table.column(leader)
    if column.kind == "level":
        return False
    x = column.floats()
    codes = target.values[np.isfinite(x)]
    if len(np.unique(codes)) < target.n_outputs:
        return False
    steps = np.diff(np.bincount(codes, x[np.isfinite(x)]) / np.bincount(codes))
    return bool(abs(steps.sum()) > 0.8 * np.abs(steps).sum())


def no_skill(answers: Answers, run: Run) -> Note | None:
    held_out = answers.held_out
    score = run.main_score
    guess = held_out.predictor.task.constant_guess
    if run.loss_score is not False and not held_out.predictor.horizon:
        guess = f"the best constant for the {answers.sweeper.question.loss.title}"
    if score is None or len(answers.scored) < FEWEST_ROWS or score["skill"] > 0.02:
        return None
    table = held_out.table
    came_fitted = held_out.folds[0].train_rows is None
    is_unnamed = came_fitted and not names_for(held_out.predictor.model, table)
    return Note(
        "no_skill",
        f"The model is no better than a baseline that always predicts {guess} (skill "
        f"{score['skill']:.2f}, where 0 is the baseline and 1 is perfect). Its values, zeros "
        "included, say little about the data.",
        _CHECK_ORDER if is_unnamed and len(table.names) > 1 else "",
    )


def coarse_outputs(answers: Answers, run: Run) -> Note | None:
    """Speak up when a regressor answers in float32, and its rounding rivals its residuals.

    Without a target, the rounding is compared with the spread of the outputs. The model is asked
    only if the target or outputs are that far from zero and, without a target, the call is safe.
    """
    held_out = answers.held_out
    predictor = held_out.predictor
    if predictor.task.categorical or predictor.horizon:
        return None
    if held_out.target is None:
        if not predictor.threads_by_default or not _may_be_coarse(held_out, answers.prediction):
            return None
        outputs = values = _own_outputs(held_out)
        residual = values.std()
    else:
        outputs = None
        values = held_out.target.values
        residual = np.sqrt(answers.squared_error[answers.scored].mean())
    level = np.abs(values.mean(axis=0), dtype=np.float64)
    step = np.spacing(level) * 2**29  # float32 has 29 fewer bits.
    spread = values.std(axis=0)
    coarse = (step > _COARSE * np.maximum(residual, 0.02 * spread)) & (spread > 0)
    if not coarse.any():
        return None
    if (_own_outputs(held_out) if outputs is None else outputs).dtype != np.float32:
        return None
    k = coarse.argmax()
    scale = "its outputs' spread" if held_out.target is None else "its typical error"
    return Note(
        "coarse_outputs",
        f"The model predicts in float32, which near {number(level[k])} moves in steps of "
        f"{number(step[k], 2)}. That is not small beside {scale} of {number(residual, 2)}, so the values hold "
        "rounding noise, and differ between engines.",
        "Subtract the target's mean before training.",
    )


def _may_be_coarse(held_out: HeldOut, predictions: Array) -> bool:
    """Judge by the sweep's predictions, with room to spare, since an engine may round otherwise."""
    if held_out.table.n_rows == 1:
        return False
    if held_out.offset is not None:
        return True
    outputs = predictions[_probed_rows(held_out.folds[0])]
    return bool(np.abs(outputs).max() * 2**-23 > _COARSE * outputs.std() / 2)


def _probed_rows(fold: Fold) -> Array:
    return np.asarray(fold.test_rows[evenly_spaced(len(fold.test_rows), 50)])


def _own_outputs(held_out: HeldOut) -> Array:
    """Predict a few rows, as ``(rows, outputs)`` in the model's own dtype."""
    fold = held_out.folds[0]
    rows = _probed_rows(fold)
    with fold.predictor.running():
        batch = fold.predictor.stage(held_out.table.take(rows)).batch(np.arange(len(rows)), {})
        outputs = to_matrix(fold.predictor.scores(batch, rows), len(rows))
    return outputs if outputs.dtype.kind == "f" else outputs.astype(np.float64)


def determined_features(answers: Answers, run: Run) -> Note | None:
    fits = run.conditional or []
    names = [fit["feature"] for fit in fits if fit["predictability"] >= _DETERMINED]
    if not names:
        return None
    correlated = option("feature_groups", "correlated")
    return Note(
        "determined_features",
        f"The other columns all but determine {listing(names, 10)}, so on this grid they can add "
        "little and score about zero. That does not make them useless.",
        fill("To explain them together, pass {} or {}.", correlated, NAMED_GROUPS),
        names,
    )


def poor_conditional_models(answers: Answers, run: Run) -> Note | None:
    fits = run.conditional or []
    names = [fit["feature"] for fit in fits if not fit["reliable"]]
    if not names:
        return None
    return Note(
        "poor_conditional_models",
        f"The conditional model of {listing(names, 20)} is only approximate, so their values may "
        "be too high and their p-values too small.",
        fill("Group each with the columns that it is made from, in {}.", NAMED_GROUPS),
        names,
    )


def certain_chances(answers: Answers, run: Run) -> Note | None:
    question = answers.sweeper.question
    if question.scale != "probability" or not question.takes_logs:
        return None
    columns = [k for k in (question.column, question.against) if k is not None]
    chances = answers.prediction[:, columns or slice(None)]
    if not (n := (np.minimum(chances, 1 - chances) < LEAST_CHANCE).any(axis=1).sum()):
        return None
    return Note(
        "certain_chances",
        f"The model gives a chance of 0 or 1, to within a millionth, in {n:,} of the rows. Their "
        "log-odds are cut off, and the cut sets the size of effects.",
        fill("Use {}, or calibrate the model.", option("scale", "response")),
    )


def softmax_scores(answers: Answers, run: Run) -> Note | None:
    if answers.sweeper.question.link != "softmax score":
        return None
    return Note(
        "softmax_scores",
        "The effects are in a class's softmax score, which can rise while its chance falls, if "
        "another class's score rises more.",
        fill(
            "To see what raises the chance, use {}, or name a pair of classes in {}.",
            option("scale", "response"),
            option("output"),
        ),
    )
