"""Which effects keep their sign when the training rows change, judged by the folds' own models."""

from dataclasses import replace

import numpy as np

from cliqueml._data.table import evenly_spaced
from cliqueml._note import option
from cliqueml._sweep.sweeper import Answers
from cliqueml._typing import Array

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
    """Mark ``(rows, features)`` the effects whose mean over the models is far from zero, their way."""
    held_out = answers.held_out
    own = answers.effects
    scored = answers.scored
    is_held_out_once = sum(len(fold.test_rows) for fold in held_out.folds) == len(scored)
    chosen = evenly_spaced(len(held_out.folds), _MOST_MODELS)
    sums = np.zeros(own.shape)  # Of differences from the reported effects.
    squares = np.zeros(own.shape)
    for k in chosen:
        fold = held_out.folds[k]
        rows = np.setdiff1d(scored, fold.test_rows) if is_held_out_once else scored
        alone = replace(held_out, folds=[replace(fold, test_rows=rows, repeat=0)])
        sweeper = replace(answers.sweeper, prepared=[answers.sweeper.prepared[k]])
        effects = sweeper.sweep(alone, ["effects"], checked=sweeper.engine).effects
        differences = np.nan_to_num(effects - own, copy=False)
        sums += differences
        squares += np.square(differences, out=differences)
    n = len(chosen)
    variance = np.maximum(squares - np.square(sums) / n, 0) / (n - 1)
    variance = (variance + variance[scored].mean(axis=0)) / 2
    # Models that share more of their rows differ less than those of two samples would.
    n_trained = np.mean([np.size(np.asarray(fold.train_rows)) for fold in held_out.folds])
    variance *= max(1, n_trained / max(1, len(own) - n_trained) / _TRAINED_PER_LEFT_OUT)
    return np.asarray((own + sums / n) * np.sign(own) > _DEVIATIONS * np.sqrt(variance))
