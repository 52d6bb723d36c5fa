"""The entry points."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from cliqueml._answers.directions.stability import check_stability
from cliqueml._api.assembly import curves_of, explained
from cliqueml._api.curves import Curves
from cliqueml._api.explanation import Explanation
from cliqueml._api.planning import fit_with_sweeper, sweeper_for
from cliqueml._data.rows import Rows, gather
from cliqueml._messages import show
from cliqueml._models.fitting.crossfit import CrossFit
from cliqueml._models.fold_models import FoldModels
from cliqueml._models.held_out import check_offset_is_given, hold_out_all, hold_out_folds
from cliqueml._note import option
from cliqueml._question.options import parse_options
from cliqueml._typing import (
    ClassWeight,
    CrossValidation,
    FeatureGroups,
    Features,
    GridLike,
    LossLike,
    Pairs,
    Seed,
)


def explain(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    cv: CrossValidation = 5,
    groups: Any = None,
    repeats: int = 1,
    stability: bool = False,
    sample_weight: Any = None,
    offset: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    task: str = "auto",
    loss: LossLike = "auto",
    grid: GridLike = "weighted",
    n_grid: int = 25,
    features: Features = None,
    feature_groups: FeatureGroups = None,
    pairs: Pairs = None,
    shapley: bool | str = False,
    output: Hashable | None = None,
    scale: str = "response",
    class_weight: ClassWeight = "auto",
    engine: str = "auto",
    n_jobs: int | None = None,
    max_memory: int | str = "1GB",
    client: Any = None,
    progress: bool | str = "auto",
    random_state: Seed = 0,
) -> Explanation:
    """Cross-validate a model, and measure how much each feature matters for each row.

    Each feature is replaced by every value of its grid in turn. Its importance is the mean rise
    in the row's loss, under the model that did not train on that row.

    Parameters
    ----------
    estimator : estimator, search object, FoldModels or str
        An estimator or pipeline, which is copied and never changed; a search object, which is
        tuned once (or not at all, if it is already fitted); the result of `cross_fit`; or a
        preset: ``"forest"``, ``"boosting"``, ``"linear"``, ``"mlp"``, or ``"auto"`` for a forest on a
        small table and otherwise boosting.
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
        NumPy, SciPy sparse, pandas, polars or Arrow. The model receives the same type.
    y : array of shape (n_rows,) or (n_rows, n_outputs), or column name(s)
        The target. A named column is taken out of the features. For survival, a scikit-survival
        array or two columns: the time, then the event. An anomaly detector takes none.
    cv : int, splitter, list of (train, test) or "oob", default=5
        A number means shuffled folds, stratified for classifiers and group-aware with
        `groups`. ``"oob"`` fits one bagged forest and scores each row out of bag.
    groups : array of shape (n_rows,) or column name, optional
        Rows of one group stay in one fold, and count as one draw in intervals.
    repeats : int, default=1
        Repeat with new folds and seeds, average the values, and fill in ``stderr``.
    stability : bool, default=False
        Also evaluate each row under the other folds' models, and fill in ``firm``.
    sample_weight : array of shape (n_rows,) or column name, optional
        Goes to ``fit`` and weights the summaries. It does not change the grids.
    offset : array of shape (n_rows,) or column name, optional
        Added on the model's link scale in fitting and scoring, such as the log of an exposure.
    fit_params : dict, optional
        Further arguments to ``fit``. Those with one entry per row are sliced with the rows.
    task : {"auto", "regression", "classification", "multilabel", "survival", "anomaly"}
        An estimator knows its task, and presets infer it from `y`. ``"anomaly"`` follows a score that is
        higher for a more unusual row; the ``"forest"`` preset is then an isolation forest.
    loss : str, (str, parameter) or callable, default="auto"
        ``"squared_error"`` (the default for regression), ``"absolute_error"``, ``"poisson"``,
        ``"gamma"``, ``"tweedie"``, ``"pinball"`` (the default for quantile models), ``"brier"``
        (the default with probabilities), ``"log_loss"``, ``"zero_one"``, ``"hinge"``,
        ``"integrated_brier"`` (for survival), or ``"objective"`` for the one that the model was
        trained on. A parameter comes from the model, or as in ``("pinball", 0.9)``. A function
        ``loss(y_true, y_pred)`` returns one value per row; classifiers pass it one-hot truth and
        probabilities.
    grid : str or mapping, default="weighted"
        The values that replace a feature. ``"weighted"`` takes quantiles, each weighted by the rows that
        it stands for. ``"quantile"`` is the paper's grid, which weights them equally. The others are
        ``"interpolated"``, ``"midpoint"``, ``"uniform"``, ``"all"``, ``"permutation"`` (CLIP) and
        ``{feature: values}``. With ``"conditional"``, each row's values come from rows like it, so
        importance is what a feature adds beyond the others.
    n_grid : int, default=25
        The number of grid values, the paper's M. On the weighted grid, a category keeps up to ten
        times as many levels, and a group up to four times as many rows.
    features : list or mapping, optional
        The columns to explain, or ``{name: columns}`` for groups that are replaced as a whole.
    feature_groups : mapping or "correlated", optional
        ``{name: columns}`` to replace together; the other columns stay features of their own.
        ``"correlated"`` puts each set of tied columns (see `Explanation.together`) in its members' place.
    pairs : int or list of (feature, feature), optional
        Also explain the interaction of this many leading pairs, or of these, in ``Explanation.pairs``.
    shapley : bool or "auto", default=False
        Also split each prediction into parts that add up, in ``Explanation.shapley``. They are exact for
        trees and linear models. For any other, they are sampled, at 64 predictions for each row and
        feature. ``"auto"`` gives them only where they are exact and quick.
    output : class label, name of a column of `y` or position, optional
        What ``effects`` follows. By default, the first output of a regressor, the second of two
        classes, and with more classes each row's own. A pair ``(a, b)`` follows ``a`` less ``b``.
    scale : {"response", "link"}, default="response"
        With ``"link"``, ``effects`` are in the model's raw score, log-odds or logarithms, and those
        of a pair of classes in the log of their ratio. ``values`` and ``predictions`` do not change.
    class_weight : {"auto", "balanced"}, dict or None, default="auto"
        Weights the summaries, tests and score by each row's class, times any `sample_weight`. It does
        not go to ``fit``, or change a row's values. ``"auto"`` takes the model's own weights, if any.
    engine : {"auto", "trees", "linear", "kernel", "mlp", "neighbors", "composite", "predict"}
        The default, ``"auto"``, takes the exact engine for the model's kind, and otherwise calls ``predict``.
    n_jobs : int, optional
        The number of threads for everything. By default, all cores.
    max_memory : int or str, default="1GB"
        The working memory of the sweep, besides the data, the models and the result.
    client : distributed.Client, optional
        Run the fits and the sweep on a Dask cluster.
    progress : bool or "auto", default="auto"
        ``"auto"`` shows a bar for long runs, in terminals and notebooks.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the folds, the permutations, and every unset seed in the estimator.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import cliqueml as cq
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = cq.datasets.interaction()  # y is v1 where v3 > 0, and v2 elsewhere
    >>> v1 = cq.explain(RandomForestRegressor(), X, y).to_frame()["v1"]
    >>> bool(v1[X.v3 > 0].mean() > 10 * v1[X.v3 < 0].abs().mean())
    True
    """
    options = parse_options(locals())
    data = gather(X, y, sample_weight, groups, offset)
    if isinstance(estimator, FoldModels):
        if not (isinstance(cv, int) and cv == 5) or repeats != 1 or fit_params:
            raise ValueError(
                "FoldModels are already fitted. Pass cv, repeats and fit_params to cross_fit."
            )
        held_out = hold_out_folds(estimator, data, options)
        check_stability(options.stability, len(held_out.folds), held_out.fitting["cv"] == "oob")
        sweeper = sweeper_for(held_out, options)
    else:
        held_out, sweeper = fit_with_sweeper(estimator, data, options)
    return Explanation(explained(sweeper, held_out))


def explain_fitted(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    reference: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    task: str = "auto",
    classes: Any = None,
    loss: LossLike = "auto",
    grid: GridLike = "weighted",
    n_grid: int = 25,
    features: Features = None,
    feature_groups: FeatureGroups = None,
    pairs: Pairs = None,
    shapley: bool | str = False,
    output: Hashable | None = None,
    scale: str = "response",
    class_weight: ClassWeight = "auto",
    engine: str = "auto",
    n_jobs: int | None = None,
    max_memory: int | str = "1GB",
    client: Any = None,
    progress: bool | str = "auto",
    random_state: Seed = 0,
) -> Explanation:
    """Explain a trained model, on rows that it did not train on.

    On its training rows, whatever a model has memorised looks important; use `explain` there.
    The options from `loss` on are those of `explain`.

    Parameters
    ----------
    model : fitted estimator, native booster, ONNX model, torch module, function or MLflow model
        The last is a URI such as ``"models:/churn/3"``, or a loaded pyfunc.
        A function takes a batch of the same type as `X`. Functions and modules are called
        from one thread unless `n_jobs` is set.
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
        Columns are matched to the model's by name, where both have names.
    y : array or column name(s), optional
        Without it, the model's own output for each untouched row stands in for the truth.
    reference : array, sparse matrix or frame, optional
        The rows that the grids come from, usually the training rows. By default, `X`.
    sample_weight, groups : array of shape (n_rows,) or column name, optional
        They weight the summaries, and let the rows of a group count as one draw.
    offset : array of shape (n_rows,) or column name, optional
        Added on the model's link scale, for a model that was trained with one.
    task : {"auto", "regression", "classification", "multilabel", "survival", "anomaly"}
        By default, functions and modules infer it from their output and from `y`. With ``"anomaly"``,
        their output must be higher for a more unusual row.
    classes : list, optional
        The label of each column of probabilities, for models without ``classes_``. By default,
        the sorted labels of `y`.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import cliqueml as cq
    >>> X, y = cq.datasets.interaction()
    >>> exp = cq.explain_fitted(lambda rows: rows.v1.where(rows.v3 > 0, rows.v2), X, y)
    >>> float(abs(exp.to_frame()["v1"][X.v3 < 0]).max())
    0.0
    """
    options = parse_options(locals())
    data = gather(X, y, sample_weight, groups, offset)
    _check_enough_rows(data, reference, grid)
    held_out = hold_out_all(model, data, options)
    check_offset_is_given(held_out.predictor.model, data)
    return Explanation(explained(sweeper_for(held_out, options, reference), held_out))


def cross_fit(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    cv: CrossValidation = 5,
    groups: Any = None,
    repeats: int = 1,
    sample_weight: Any = None,
    offset: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    task: str = "auto",
    refit: bool = False,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | str = "auto",
    random_state: Seed = 0,
) -> FoldModels:
    """Fit the cross-validation models once, to explain them in several ways.

    The other arguments are those of `explain`.

    Parameters
    ----------
    refit : bool, default=False
        Also fit ``final_model`` on all rows.

    Returns
    -------
    FoldModels

    Examples
    --------
    >>> import cliqueml as cq
    >>> X, y = cq.datasets.and_gate()
    >>> folds = cq.cross_fit("forest", X, y)
    >>> clique, clip = cq.explain(folds, X, y), cq.explain(folds, X, y, grid="permutation")
    """
    options = parse_options(locals())
    return CrossFit(estimator, gather(X, y, sample_weight, groups, offset), options).run(
        bool(refit)
    )


def curves(
    model_or_folds: Any,
    X: Any,
    feature: Hashable,
    *,
    reference: Any = None,
    grid: str | Iterable[Any] = "weighted",
    n_grid: int = 25,
) -> Curves:
    """Compute ICE and partial dependence curves, for each class or output.

    Effects give one number for each row. These curves show its prediction over the whole grid.

    Parameters
    ----------
    model_or_folds : fitted model or FoldModels
        With `FoldModels`, each row is predicted by the model that did not train on it.
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
    feature : column name or position
    reference : array, sparse matrix or frame, optional
        The rows that the grid comes from. By default, `X`.
    grid : str or list of values, default="weighted"
        Any grid of `explain` but ``"permutation"``.
    n_grid : int, default=25

    Returns
    -------
    Curves

    Examples
    --------
    >>> import cliqueml as cq
    >>> X, y = cq.datasets.and_gate()
    >>> cq.curves(cq.cross_fit("forest", X, y), X, "v1").ice.shape
    (2, 400, 25)
    """
    if not pd.api.types.is_hashable(feature):
        raise TypeError(f"feature must name one column; got {show(feature)}.")
    given: Any = grid
    if pd.api.types.is_list_like(grid) and not isinstance(grid, Mapping):
        given = {feature: grid}
    options = parse_options({"grid": given, "n_grid": n_grid, "features": [feature]})
    data = gather(X, None)
    _check_enough_rows(data, reference, given)
    if isinstance(model_or_folds, FoldModels):
        held_out = hold_out_folds(model_or_folds, data, options)
    else:
        held_out = hold_out_all(model_or_folds, data, options)
    return curves_of(sweeper_for(held_out, options, reference), held_out, 0)


def _check_enough_rows(data: Rows, reference: Any, grid: GridLike) -> None:
    if reference is None and data.table.n_rows == 1 and isinstance(grid, str):
        raise ValueError(
            "X has one row, so each grid would hold only that row's own value. "
            f"Pass {option('reference')}, such as the training rows."
        )
