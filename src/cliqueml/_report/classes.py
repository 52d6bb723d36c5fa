"""What matters for each class, and pictures of it where the features are pixels."""

import base64
import io
import math
from typing import Any

import numpy as np

from cliqueml._data.table import evenly_spaced
from cliqueml._report import charts
from cliqueml._result.contents import Contents
from cliqueml._result.directions import by_output
from cliqueml._result.figures import cell_text
from cliqueml._result.sizes import rises
from cliqueml._typing import Array

_MOST_CLASSES = 30
_LEADERS = 4
_SIDES = range(5, 33)
_ORANGE = np.array([179, 88, 6])
_BLUE = np.array([8, 81, 156])
_INK = np.array([28, 37, 48])


def picture_side(contents: Contents) -> int | None:
    """Give the width of a square image, if the features are numbers that resemble their neighbours in one."""
    side = math.isqrt(len(contents.names))
    is_square = side * side == len(contents.names) and side in _SIDES
    if not is_square or any(len(columns) > 1 for columns in contents.columns.values()):
        return None
    rows = contents.scored[evenly_spaced(len(contents.scored), 300)]
    columns = [contents.column(name, rows) for (name,) in contents.columns.values()]
    if len(rows) < 20 or any(column.kind != "number" for column in columns):
        return None
    images = np.column_stack([column.floats() for column in columns]).reshape(-1, side, side)
    if not np.isfinite(images).all():
        return None
    images -= images.mean(axis=0)

    def likeness(down: int, across: int) -> float:
        first = images[:, : side - down, : side - across]
        return float((first * images[:, down:, across:]).mean() / (np.square(images).mean() or 1))

    near = sorted([likeness(1, 0), likeness(0, 1)])
    far = abs(likeness(side // 2, side // 2))
    return side if near[0] > far + 0.1 and near[1] > far + 0.25 else None


def picture(values: Array, side: int, colour: Array = _BLUE) -> str:
    """Give a PNG as a data URL, from white at zero to `colour`, or to orange below zero."""
    from matplotlib.image import imsave

    shades = (values / (np.abs(values).max() or 1)).reshape(side, side, 1)
    pixels = 255 + np.abs(shades) * (np.where(shades > 0, colour, _ORANGE) - 255)
    file = io.BytesIO()
    imsave(file, pixels.astype(np.uint8), format="png", metadata={"Software": "cliqueml"})
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def class_cards(contents: Contents, include_rows: bool, side: int | None) -> dict[str, Any] | None:
    """Without rows, a small class is left out, since its mean would give its rows away."""
    if not contents.task.has_classes or contents.target is None:
        return None
    labels = contents.settings["classes"] or []
    rows = contents.weighted_rows
    truth = contents.true_classes[rows]
    counts = np.bincount(truth, minlength=len(labels))
    largest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    shown = np.sort(largest[counts[largest] >= (1 if include_rows else charts.FEWEST_ROWS)])
    cards = [_card(contents, k, rows[truth == k], side) for k in shown]
    return {"cards": cards, "n_left_out": np.count_nonzero(counts) - len(shown)} if cards else None


def _card(contents: Contents, k: int, rows: Array, side: int | None) -> dict[str, Any]:
    weights = contents.design.weights[rows]
    means = np.average(contents.values[rows], axis=0, weights=weights)
    leaders = np.argsort(-means, kind="stable")[:_LEADERS].tolist()
    names = [contents.title(f) for f in leaders]
    label = cell_text((contents.settings["classes"] or [])[k])
    card: dict[str, Any] = {"label": label, "n_rows": len(rows), "right": None, "pictures": None}
    if contents.predictions is not None:
        is_right = contents.predictions[rows].argmax(axis=1) == k
        card["right"] = f"{np.average(is_right, weights=weights):.0%}"
        if contents.settings["output"] is None and not contents.are_pairs:
            names = [contents.title(f) + _arrow(contents, f, rows) for f in leaders]
    card["bars"] = charts.bars(
        list(zip(names, rises(contents, contents.names[leaders], rows)[:, 0], strict=True))
    )
    if side:
        pixels = [contents.column(name, rows).floats() for (name,) in contents.columns.values()]
        typical = np.array([np.average(pixel, weights=weights) for pixel in pixels])
        mean_image = picture(typical - typical.min(), side, _INK)
        card["pictures"] = (mean_image, picture(means, side))
    return card


def _arrow(contents: Contents, f: int, rows: Array) -> str:
    (direction,) = by_output(contents, f, rows).values()
    if direction.kind == "level":
        return f" ↑ if {cell_text(direction.label)}"
    return {"up": " ↑", "down": " ↓"}.get(direction.kind, "")
