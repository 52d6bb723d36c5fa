"""What matters for each class, and pictures of it where the features are pixels."""

import base64
import io
import math
from typing import Any

import numpy as np

from cliqueml._answers.directions.directions import by_output
from cliqueml._answers.formatting import cell_text
from cliqueml._answers.summary.loss_words import measure_of, rises
from cliqueml._data.table import evenly_spaced
from cliqueml._present.report import charts
from cliqueml._present.report.formats import Format
from cliqueml._question.question import leading_class
from cliqueml._result.result import Result
from cliqueml._typing import Array

_MOST_CLASSES = 30
_LEADERS = 4
_CONFUSIONS = 6
_SIDES = range(5, 33)
_ORANGE = np.array([179, 88, 6])
_BLUE = np.array([8, 81, 156])
_INK = np.array([28, 37, 48])


def picture_side(result: Result) -> int | None:
    """Give the width of a square image, if the features are numbers that resemble their neighbours in one."""
    side = math.isqrt(len(result.names))
    is_square = side * side == len(result.names) and side in _SIDES
    if not is_square or any(len(columns) > 1 for columns in result.columns.values()):
        return None
    rows = result.scored[evenly_spaced(len(result.scored), 300)]
    columns = [result.column(name, rows) for (name,) in result.columns.values()]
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


def _picture(shades: Array, side: int, colour: Array = _BLUE) -> str:
    """Give a PNG as a data URL, from white at zero to `colour` at 1, or to orange at -1."""
    from matplotlib.image import imsave

    shades = shades.reshape(side, side, 1)
    pixels = 255 + np.abs(shades) * (np.where(shades > 0, colour, _ORANGE) - 255)
    file = io.BytesIO()
    imsave(file, pixels.astype(np.uint8), format="png", metadata={"Software": "cliqueml"})
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _colour_key(result: Result, sizes: Array) -> tuple[float, list[str]]:
    """Give the size that gets the full colour, and the labels of the key's ends."""
    reach = float(np.abs(sizes).max()) or 1.0
    write = Format.of_sizes(reach, measure_of(result.run).unit)
    return reach, [write(end, signed=True) for end in (-reach, reach)]


def overall_picture(result: Result, side: int) -> dict[str, Any]:
    sizes = rises(result, result.names, result.scored)[:, 0]
    reach, key = _colour_key(result, sizes)
    return {"source": _picture(sizes / reach, side), "key": key}


def _class_label(result: Result, k: int) -> str:
    return cell_text((result.run.classes or [])[k])


def _choices(result: Result) -> Array:
    """Give the share of each true class's rows that get each class, as ``(classes, classes)``."""
    rows = result.weighted_rows
    n_classes = len(result.run.classes or [])
    totals = np.zeros((n_classes, n_classes))
    chosen = leading_class(np.asarray(result.predictions)[rows])
    np.add.at(totals, (result.true_classes[rows], chosen), result.design.weights[rows])
    return np.asarray(totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300))


def confusions(result: Result) -> dict[str, Any] | None:
    """Among three or more classes, find those that the model most often takes for another."""
    n_classes = len(result.run.classes or [])
    if n_classes < 3 or result.target is None or result.predictions is None:
        return None
    counts = np.bincount(result.true_classes[result.weighted_rows], minlength=n_classes)
    shares = _choices(result) * (1 - np.eye(n_classes)) * (counts >= charts.FEWEST_ROWS)[:, None]
    worst = np.argsort(-shares, axis=None, kind="stable")[
        : min(_CONFUSIONS, np.count_nonzero(shares))
    ]
    if not len(worst):
        return None
    pairs = [[_class_label(result, k) for k in divmod(place, n_classes)] for place in worst]
    texts = [f"{share:.1%}" for share in shares.flat[worst]]
    true, chosen = pairs[0]
    sentence = f"It most often takes class {true} for {chosen}: in {texts[0]} of that class's rows."
    labels = [f"{true} taken for {chosen}" for true, chosen in pairs]
    return {"sentence": sentence, "bars": charts.bars(labels, shares.flat[worst], texts)}


def class_cards(result: Result, include_rows: bool, side: int | None) -> dict[str, Any] | None:
    """All cards have one scale. Without rows, a class is left out if its mean could give them away."""
    if not result.task.has_classes or result.target is None:
        return None
    rows = result.weighted_rows
    truth = result.true_classes[rows]
    counts = np.bincount(truth)
    largest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    shown = np.sort(largest[counts[largest] >= (1 if include_rows else charts.FEWEST_ROWS)])
    if not len(shown):
        return None
    sizes = np.array([rises(result, result.names, rows[truth == k])[:, 0] for k in shown])
    leaders = np.argsort(-sizes, axis=1, kind="stable")[:, :_LEADERS]
    leading = np.take_along_axis(sizes, leaders, axis=1)
    write = Format.of_sizes(leading)
    reach, key = _colour_key(result, sizes)
    right = None if result.predictions is None else _choices(result).diagonal()
    cards = []
    for line, k in enumerate(shown):
        own = rows[truth == k]
        names = [result.title(f) + _arrow(result, f, own) for f in leaders[line]]
        texts = [write(size, signed=True) for size in leading[line]]
        card = {
            "label": _class_label(result, k),
            "n_rows": len(own),
            "right": None if right is None else f"{right[k]:.0%}",
            "bars": charts.bars(names, leading[line], texts, charts.Strip(leading)),
            "pictures": side
            and (_mean_image(result, own, side), _picture(sizes[line] / reach, side)),
        }
        cards.append(card)
    return {"cards": cards, "key": key, "n_left_out": np.count_nonzero(counts) - len(shown)}


def _mean_image(result: Result, rows: Array, side: int) -> str:
    pixels = [result.column(name, rows).floats() for (name,) in result.columns.values()]
    means = np.average(pixels, axis=1, weights=result.design.weights[rows])
    return _picture((means - means.min()) / (np.ptp(means) or 1), side, _INK)


def _arrow(result: Result, f: int, rows: Array) -> str:
    """Give a direction, where each class has its own."""
    if result.effects is None or result.run.output is not None or result.are_pairs:
        return ""
    (direction,) = by_output(result, f, rows).values()
    if direction.kind == "level":
        return f" ↑ if {cell_text(direction.label)}"
    return {"up": " ↑", "down": " ↓"}.get(direction.kind, "")
