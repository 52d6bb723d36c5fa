"""The link on which a model takes an offset."""

from typing import Any

from cliqueml._data.table import Table
from cliqueml._method import links
from cliqueml._method.links import Link
from cliqueml._method.losses import DEVIANCES, loss_name
from cliqueml._method.offsets import Shift
from cliqueml._method.tasks import REGRESSION, Task
from cliqueml._models.calling.own_offset import observed_link, own_offset_argument
from cliqueml._models.calling.predictor import Predictor
from cliqueml._models.libraries import library_of
from cliqueml._models.nesting import name_of
from cliqueml._models.steps import unwrap
from cliqueml._typing import Array, LossLike

#: No exposure has a larger logarithm.
_LARGEST_LOG = 50
NEEDS_LOSS = (
    "Pass loss='poisson', 'gamma' or 'tweedie' to explain for a log exposure, or "
    "loss='squared_error' for an offset in the units of y."
)


def check_task(task: Task, n_outputs: int) -> None:
    if not (task is REGRESSION or (task.has_classes and n_outputs == 2)):
        raise ValueError(
            f"offset works with regression and two classes, not with this {task.title}. Remove it."
        )


def link_of(final: Any, task: Task, loss: LossLike) -> Link:
    """Give the link for an offset. A function has none, so a loss that is named stands for it."""
    link = library_of(final).objectives.link(final)
    name = loss_name(loss)
    if link is None and not hasattr(final, "fit") and not library_of(final).package:
        if name in (None, "auto", "objective") and not task.has_classes:
            raise ValueError(
                f"offset is added on the link scale, but a function has none. {NEEDS_LOSS}"
            )
        link = links.EXP if name in DEVIANCES else links.IDENTITY
        link = links.SIGMOID if task.has_classes else link
    if link is None or link.inverse is None:
        raise ValueError(
            f"offset is added on the link scale, which is not known for this {name_of(final)}. "
            "Use a booster, a GLM or a model whose fit and predict take an offset, or make the "
            "offset a feature."
        )
    if name in DEVIANCES and link.slopes:
        raise ValueError(
            f"This {name_of(final)} has no log link, so offset would be added to its predictions "
            f"as it is. Train it with a {name} objective."
        )
    return link


def check_is_logarithm(link: Link, offset: Array) -> None:
    if link is links.EXP and offset.max() > _LARGEST_LOG:
        raise ValueError(
            f"offset reaches {offset.max():g}, but it is added on the log scale. Pass the "
            "logarithm of the exposure."
        )


def shift_of(predictor: Predictor, loss: LossLike, table: Table, offset: Array) -> Shift:
    """`table` has some rows as the model takes them."""
    check_task(predictor.task, predictor.n_outputs)
    final = unwrap(predictor.model)[1]
    if predictor.task.has_classes and not (predictor.has_probabilities and predictor.is_aligned):
        raise ValueError("offset needs a model with probabilities for both classes. Remove it.")
    if own_offset_argument(final):
        link = observed_link(predictor, table, offset)
    else:
        link = link_of(final, predictor.task, loss)
    check_is_logarithm(link, offset)
    library = library_of(final)
    return Shift(
        link,
        library.objectives.offset_start(final),
        predictor.task.has_classes,
        library.calling.precision,
    )
