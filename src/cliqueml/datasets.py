"""The paper's three simulations, and its digits. Each gives ``(X, y)``, and none downloads."""

import numpy as np
import pandas as pd

from cliqueml._messages import check_integer

__all__ = ["and_gate", "corners", "digits", "interaction"]


def _uniform(n_rows: int, n_features: int, random_state: int | None) -> pd.DataFrame:
    shape = (check_integer("n_rows", n_rows, 1), n_features)
    values = np.random.default_rng(random_state).uniform(-1, 1, shape)
    return pd.DataFrame(values, columns=[f"v{j + 1}" for j in range(n_features)])


def and_gate(n_rows: int = 400, *, random_state: int | None = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Simulate two classes: ``y`` is 1 where ``v1 > -1/3`` and ``v2 > -1/3``. ``v3`` is noise.

    Examples
    --------
    >>> X, y = and_gate()
    >>> X.shape
    (400, 3)
    """
    X = _uniform(n_rows, 3, random_state)
    return X, ((X.v1 > -1 / 3) & (X.v2 > -1 / 3)).astype(np.int64).rename("y")


def corners(n_rows: int = 400, *, random_state: int | None = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Simulate two classes: ``y`` is 1 where ``v1 > 0`` and ``abs(v2) > 1/4``. ``v3`` is noise."""
    X = _uniform(n_rows, 3, random_state)
    return X, ((X.v1 > 0) & (X.v2.abs() > 1 / 4)).astype(np.int64).rename("y")


def interaction(
    n_rows: int = 400, *, random_state: int | None = 0
) -> tuple[pd.DataFrame, pd.Series]:
    """Simulate a regression: ``y`` is ``v1`` where ``v3 > 0``, else ``v2``. ``v4`` is noise."""
    X = _uniform(n_rows, 4, random_state)
    return X, X.v1.where(X.v3 > 0, X.v2).rename("y")


def digits() -> tuple[pd.DataFrame, pd.Series]:
    """Load 1,797 handwritten digits of 8 × 8 pixels (Alpaydin and Kaynak, UCI repository).

    Pixel ``x4y6`` is in column 4 and row 6, counted from 1 at the top left.
    """
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    names = [f"x{k % 8 + 1}y{k // 8 + 1}" for k in range(64)]
    return pd.DataFrame(pixels.astype(np.int64), columns=names), pd.Series(labels, name="digit")
