"""Which effects keep their sign when the training rows change, judged by the folds' own models."""

from dataclasses import replace

import numpy as np

from cliqueml._data.table import evenly_spaced, random_sample
from cliqueml._note import option
from cliqueml._result.run import STABILITY_ROWS
from cliqueml._sweep.sweeper import Answers
from cliqueml._typing import Array

_BANDS = 50
_MOST_MODELS = 10
_DEVIATIONS = 2
#: The bar is set for five folds, whose models train on four rows for each that they leave out.
_TRAINED_PER_LEFT_OUT = 4


def check_stability(stability: bool, n_splits: int, out_of_bag: bool) -> None:
    if stability and (out_of_bag or n_splits < 2):
        raise ValueError(
            f"{option('stability', True)} compares models that trained on different rows, which "
            f"{option('cv', 'oob')} or a single split does not give. Use folds, such as {option('cv', 5)}."
        )


def steady_effects(answers: Answers) -> Array:
    """Mark ``(rows, features)`` the effects whose mean over the models is far from zero, their way.

    In a large table, only a sample of the rows meets every model. Any other row's own effect must be
    far from zero, against the variance of the sampled rows whose effect is most like it.
    """
    sample = random_sample(answers.scored, STABILITY_ROWS)
    means, variances = _over_models(answers, sample)
    variances = (variances + variances.mean(axis=0)) / 2
    # Models that share more of their rows differ less than those of two samples would.
    n_trained = np.mean([np.size(np.asarray(fold.train_rows)) for fold in answers.held_out.folds])
    variances *= max(1, n_trained / max(1, len(answers.fold) - n_trained) / _TRAINED_PER_LEFT_OUT)
    own = answers.effects
    steady = np.zeros(own.shape, bool)
    for f in range(own.shape[1]) if len(sample) < len(answers.scored) else ():
        order = np.argsort(own[sample, f], kind="stable")
        bands = order[: len(order) - len(order) % _BANDS].reshape(_BANDS, -1)
        bars = _DEVIATIONS * np.sqrt(variances[bands, f].mean(axis=1))
        steady[:, f] = np.abs(own[:, f]) > np.interp(own[:, f], own[sample[bands], f].mean(1), bars)
    steady[sample] = means * np.sign(own[sample]) > _DEVIATIONS * np.sqrt(variances)
    return steady


def _over_models(answers: Answers, rows: Array) -> tuple[Array, Array]:
    """Give the mean and the variance of these rows' effects, over the folds' models."""
    held_out = answers.held_out
    own = answers.effects[rows]
    is_held_out_once = sum(len(fold.test_rows) for fold in held_out.folds) == len(answers.scored)
    chosen = evenly_spaced(len(held_out.folds), _MOST_MODELS)
    sums = np.zeros(own.shape)  # Of differences from the reported effects.
    squares = np.zeros(own.shape)
    for k in chosen:
        fold = held_out.folds[k]
        others = np.setdiff1d(rows, fold.test_rows) if is_held_out_once else rows
        if not len(others):
            continue
        alone = replace(held_out, folds=[replace(fold, test_rows=others, repeat=0)])
        sweeper = replace(answers.sweeper, prepared=[answers.sweeper.prepared[k]])
        effects = sweeper.sweep(alone, ["effects"], checked=sweeper.engine).effects[rows]
        differences = np.nan_to_num(effects - own, copy=False)
        sums += differences
        squares += np.square(differences, out=differences)
    n = len(chosen)
    return own + sums / n, np.maximum(squares - np.square(sums) / n, 0) / (n - 1)
