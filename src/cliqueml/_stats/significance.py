"""One-sided tests that a mean value is above zero, with a controlled false discovery rate."""

from numbers import Real

import numpy as np
import pandas as pd
from scipy import special

from cliqueml._messages import show
from cliqueml._stats.means import Design
from cliqueml._typing import Array


def check_fdr(fdr: float) -> float:
    if not isinstance(fdr, Real) or not 0 < fdr < 1:
        raise ValueError(f"fdr must lie between 0 and 1, such as 0.05; got {show(fdr)}.")
    return float(fdr)


def mean_test(values: Array, design: Design, inflation: float | Array) -> tuple[Array, Array]:
    """Give the mean and p-value of each column of ``(rows, features)``, with its variance inflated."""
    n = design.n_units()
    if n < 2 - 1e-9:
        raise ValueError("A test needs at least two rows, or two groups, with values and weight.")
    mean, terms = design.mean_and_terms(values)
    error = np.sqrt(inflation * np.einsum("ij,ij->j", terms, terms) * n / (n - 1))
    p_values = special.stdtr(n - 1, -mean / np.maximum(error, 1e-300))
    return mean, np.where(values.any(axis=0), p_values, 1.0)


def discoveries(
    mean: Array, p_values: Array, names: pd.Index, fdr: float, n_tried: int, priors: Array
) -> pd.DataFrame:
    """Apply Benjamini and Hochberg's rule, weighted by `priors` that average one over `n_tried` tests.

    The tests not given count as p = 1.
    """
    from scipy.stats import false_discovery_control

    padded = np.append(np.minimum(p_values / priors, 1), np.ones(max(0, n_tried - len(p_values))))
    q_values = np.maximum(false_discovery_control(padded)[: len(p_values)], p_values)
    columns = {"mean": mean, "p_value": p_values, "q_value": q_values, "selected": q_values <= fdr}
    return pd.DataFrame(columns, names).sort_values("mean", ascending=False, kind="stable")
