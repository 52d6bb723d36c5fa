"""A claim of the paper, what we measured, and the computed verdict."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

#: A figure matches the paper's when it is within this share of it.
CLOSE = 0.25


@dataclass(frozen=True)
class Claim:
    text: str
    paper: str
    ours: str
    verdict: str


def spread(values: Sequence[float]) -> str:
    """Write the mean and the range over seeds."""
    mean, low, high = (
        f"{f(values):,.0f}"
        if abs(f(values)) >= 100
        else f"{f(values):.{2 if abs(f(values)) < 1 else 3}g}"
        for f in (np.mean, np.min, np.max)
    )
    return mean if len(values) == 1 else f"{mean} ({low} to {high})"


def on_average(
    text: str, paper: str, values: Sequence[float], test: Callable[[float], bool]
) -> Claim:
    return Claim(text, paper, spread(values), "yes" if test(float(np.mean(values))) else "no")


def near(text: str, paper: float, values: Sequence[float]) -> Claim:
    mean = float(np.mean(values))
    verdict = (
        "yes" if abs(mean / paper - 1) <= CLOSE else f"no, {'higher' if mean > paper else 'lower'}"
    )
    return Claim(text, f"{paper:g}", spread(values), verdict)


def by_seed(text: str, held: Sequence[bool], unit: str = "seeds") -> Claim:
    share = np.mean(held)
    verdict = "yes" if share >= 0.8 else "partly" if share else "no"
    return Claim(text, "", f"{sum(held)} of {len(held)} {unit}", verdict)
