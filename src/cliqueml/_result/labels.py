"""Give a result the reader's words for its columns, its target and its classes."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import pandas as pd

from cliqueml._messages import show, suggestion
from cliqueml._result.result import Result

#: Words for the names of columns, features, the target and its classes.
Labels: TypeAlias = Mapping[Any, str] | None


def parse_labels(labels: Any, known: Iterable[Hashable] | None = None) -> dict[str, str]:
    """Key the labels by text, so that ``1`` and ``"1"`` name the same class."""
    if not isinstance(labels, Mapping):
        raise TypeError(
            f"labels must map names to text, as in {{'bmi': 'BMI'}}; got {show(labels)}."
        )
    names = None if known is None else list(map(key_of, known))
    for name, text in labels.items():
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"The label for {show(name)} must be some text; got {show(text)}.")
        if names is not None and key_of(name) not in names:
            raise ValueError(
                f"A label is given for {show(name)}, which is no column, feature, "
                f"target or class. {suggestion(key_of(name), names)}"
            )
    return {key_of(name): " ".join(text.split()) for name, text in labels.items()}


def key_of(name: Any) -> str:
    return str(name).removesuffix(".0") if pd.api.types.is_float(name) else str(name)


def relabelled(result: Result, labels: Any) -> Result:
    """Give the same numbers under other names. It is only for showing, and is never saved."""
    if labels is None:
        return result
    features = result.members or result.columns
    targets = [] if result.target is None else list(pd.DataFrame(result.target))
    targets = [] if getattr(result.target, "name", "") is None else targets
    columns = list(dict.fromkeys([*result.data, *features, *targets]))
    classes = (result.run.classes or []) if result.task.has_classes else []
    texts = parse_labels(labels, [*columns, *classes])
    if both := texts.keys() & map(key_of, columns) & set(map(key_of, classes)):
        raise ValueError(f"{show(min(both))} is both a column and a class. Rename the column.")
    for names in (result.data, features, classes):
        shown = Counter(texts.get(key_of(name), key_of(name)) for name in names)
        if repeated := [text for text in texts.values() if shown[text] > 1]:
            raise ValueError(f"Two names would be shown as {show(repeated[0])}. Change one label.")
    return _with_classes(_with_names(result, texts), texts)


def _with_names(result: Result, texts: dict[str, str]) -> Result:
    def label(name: Any) -> Any:
        return texts.get(key_of(name), name)

    def set_name(name: Any, leader: Hashable) -> str:
        """A set of tied columns is named after its leader, as in "area (+2 tied)"."""
        return str(name).replace(str(leader), str(label(leader)), 1)

    def renamed(features: dict[Any, list[Hashable]], rename: Any) -> dict[Any, list[Hashable]]:
        return {rename(name, own[0]): list(map(label, own)) for name, own in features.items()}

    def feature_name(name: Any, leader: Hashable) -> Any:
        if result.are_pairs and name in result.columns:
            return tuple(map(label, name))
        is_set = name in result.columns and result.is_set(result.position(name))
        return set_name(name, leader) if is_set and key_of(name) not in texts else label(name)

    run = result.run
    run = replace(
        run,
        collinear_sets=[list(map(label, one)) for one in run.collinear_sets],
        unused_columns=list(map(label, run.unused_columns)),
        conditional=run.conditional
        and [one | {"feature": label(one["feature"])} for one in run.conditional],
    )
    target = result.target
    if isinstance(target, pd.Series):
        target = target.rename(label(target.name))
    elif target is not None:
        target = target.rename(columns=label)
    sets = result.of_sets
    return replace(
        result,
        run=run,
        labels=texts,
        target=target,
        data=result.data.set_axis(
            pd.Index(list(map(label, result.data)), tupleize_cols=False), axis=1
        ),
        columns=renamed(result.columns, feature_name),
        members=renamed(result.members, feature_name),
        of_sets=sets and sets | {"columns": renamed(sets["columns"], set_name)},
        pairs=result.pairs and _with_names(result.pairs, texts),
        notes=tuple(replace(one, features=list(map(label, one.features))) for one in result.notes),
    )


def _with_classes(result: Result, texts: dict[str, str]) -> Result:
    """Rename the outputs, which are classes or else the names of targets."""
    run = result.run
    has_labels = result.task.has_classes and any(key_of(one) in texts for one in run.classes or [])

    def label(name: Any) -> Any:
        if isinstance(name, tuple) and name not in run.outputs:
            return tuple(map(label, name))
        is_named = has_labels or (isinstance(name, str) and not result.task.has_classes)
        return texts.get(key_of(name), key_of(name)) if is_named and name is not None else name

    run = replace(
        run,
        classes=run.classes and list(map(label, run.classes)),
        outputs=list(map(label, run.outputs)),
        output=label(run.output),
        class_weight=run.class_weight and {label(k): w for k, w in run.class_weight.items()},
    )
    target = result.target
    if has_labels and isinstance(target, pd.Series):
        cells = pd.Categorical.from_codes(result.true_classes, pd.Index(run.classes or []))
        target = pd.Series(cells, target.index, name=target.name)
    pairs = result.pairs and _with_classes(result.pairs, texts)
    return replace(result, run=run, target=target, pairs=pairs)
