"""The public `Explainer`, which keeps a ready `Sweeper` and answers requests with it."""

import math
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._answers.counterfactuals.answers import MOST_CHANGES, Request, check_size
from cliqueml._answers.counterfactuals.choices import Choices, all_choices, read_vary
from cliqueml._answers.counterfactuals.followers import all_followers
from cliqueml._answers.counterfactuals.goal import Goal, check_goal, goal_options
from cliqueml._answers.pairs.search import explain_pairs
from cliqueml._answers.summary.class_weights import check_class_weight
from cliqueml._api.assembly import curves_of, explained
from cliqueml._api.curves import Curves
from cliqueml._api.explanation import Explanation
from cliqueml._api.planning import build_grids, needed_columns
from cliqueml._api.probes import Doubts, Trial, probe_rows
from cliqueml._api.scoring import Scoring
from cliqueml._api.self_check import check_answers, record_answers
from cliqueml._api.splitting import Splitting
from cliqueml._api.state import ExplainerState, from_plain, to_plain
from cliqueml._api.ties import tied_grids
from cliqueml._data.features import Feature
from cliqueml._data.frames import PandasTable
from cliqueml._data.inputs import as_table
from cliqueml._data.requests import Records, Schema, as_request, is_one_row
from cliqueml._data.rows import Rows, gather
from cliqueml._data.table import Table
from cliqueml._engines.shapley.method import Basis
from cliqueml._grids.grids import weighted_grid
from cliqueml._grids.replacements import Replacement
from cliqueml._machine import Turns
from cliqueml._messages import check_choice, check_integer, show, suggestion
from cliqueml._models.calling.estimators import EstimatorPredictor
from cliqueml._models.held_out import (
    HeldOut,
    check_column_order,
    check_offset_is_given,
    hold_out_all,
    model_and_table,
    needs_offset,
    shift_for,
)
from cliqueml._models.ignored import blanked, ignored_columns
from cliqueml._models.libraries import is_well_known
from cliqueml._models.resolving.question import resolve
from cliqueml._models.resolving.task import known_task
from cliqueml._note import option
from cliqueml._question.losses import AUTO
from cliqueml._question.options import Options, given_options, parse_options
from cliqueml._question.question import Question
from cliqueml._question.tasks import SURVIVAL
from cliqueml._sweep import limits
from cliqueml._sweep.reference import Reference
from cliqueml._sweep.sweeper import Sweeper
from cliqueml._typing import (
    Array,
    ClassWeight,
    FeatureGroups,
    Features,
    GridLike,
    LossLike,
    Pairs,
    Seed,
)


class Explainer:
    """A trained model that is read, checked and compiled once, to explain rows as they come.

    It is safe to share between threads, and to use after a fork. It pickles as its model, grids
    and options, without the rows of the reference; loading builds the engine again, and checks that
    it gives the answers that it gave.

    The options are those of `explain_fitted`.

    Parameters
    ----------
    model : fitted estimator, native booster, torch module, function or MLflow model
        It must not be changed or fitted again while the explainer is in use.
    reference : array, sparse matrix or frame of shape (n_rows, n_columns)
        The rows that the grids come from, usually the training rows. Requests take its types.
    n_jobs : int, default=1
        The number of threads for each request.

    Attributes
    ----------
    feature_names : list
        The features, in the order of the columns of `effects`.
    engine : str
        The engine that answers requests.

    Examples
    --------
    >>> import cliqueml as cq
    >>> X, y = cq.datasets.interaction()
    >>> explainer = cq.Explainer(lambda rows: rows.v1.where(rows.v3 > 0, rows.v2), X)
    >>> effects = explainer.effects({"v1": 0.9, "v2": 0.9, "v3": -0.5, "v4": 0})
    >>> (effects != 0).tolist()
    [[False, True, False, False]]
    """

    def __init__(
        self,
        model: Any,
        reference: Any,
        *,
        task: str = "auto",
        classes: Any = None,
        loss: LossLike = "auto",
        grid: GridLike = "weighted",
        n_grid: int = 25,
        features: Features = None,
        feature_groups: FeatureGroups = None,
        pairs: Pairs = None,
        output: Hashable | None = None,
        scale: str = "response",
        class_weight: ClassWeight = "auto",
        engine: str = "auto",
        n_jobs: int | None = 1,
        max_memory: int | str = "1GB",
        progress: bool | str = "auto",
        random_state: Seed = 0,
    ) -> None:
        arguments = given_options(locals())
        options = parse_options(arguments)
        given = as_table(reference, "reference")
        if given.n_rows == 1 and isinstance(grid, str):
            raise ValueError(
                "reference has one row, so each grid would hold one value. Pass more rows, such "
                "as the training rows."
            )
        model, table = model_and_table(model, given, "reference")
        ignored = ignored_columns(
            table,
            needed_columns(given, table, options),
            lambda rows: _without_target(model, Rows(rows), options)[0].predictor,
        )
        summary = Reference(table)
        table = blanked(table, ignored)
        # The limits on rows apply to requests, and not to the reference.
        replacement = build_grids(model, given, table, options, n_rows=1)
        sets = tied_grids(table, replacement, options, may_keep_rows=False)
        covered = {j for one in replacement.grids for j in one.feature.columns}
        spare = [
            weighted_grid(table, Feature(name, (j,)), 25)
            for j, name in enumerate(table.names)
            if j not in covered
        ]
        summary.forget_rows(replacement.grids, ignored)
        # The grids stand for the options that chose them.
        arguments |= {
            "grid": grid if isinstance(grid, str) else {},
            "features": None,
            "feature_groups": None,
            "pairs": options.pairs,
            "random_state": options.random_state,
        }
        row = probe_rows(table, [*spare, *replacement.grids], 1)
        order = (given if given.named else table).names
        named = given.named or table.named
        basis = Basis(table, np.arange(table.n_rows))
        self._build(
            ExplainerState(
                model, arguments, row, order, named, replacement, sets, spare, summary, basis
            )
        )

    def __getstate__(self) -> dict[str, Any]:
        with self._turn:
            answers = record_answers(self._sweeper, self._held_out, self._state)
        return to_plain(self._state) | {"self_check": answers}

    def __setstate__(self, plain: dict[str, Any]) -> None:
        self._build(from_plain(plain))
        if plain["version"] > 1:
            check_answers(plain["self_check"], self._sweeper, self._held_out, self._state)

    def __repr__(self) -> str:
        model = self._held_out.fitting["model"]
        return f"<Explainer of {model}: {len(self.feature_names):,} features, {self.engine} engine>"

    def _build(self, state: ExplainerState) -> None:
        self._state = state
        self._last_search: tuple[str | None, Any] = (None, None)
        self._options = parse_options(state.options)
        # A model that we do not know may keep state between calls, so its requests take turns.
        is_safe = hasattr(state.model, "predict") and is_well_known(state.model)
        self._turn: AbstractContextManager[Any] = nullcontext() if is_safe else Turns()
        probes = probe_rows(state.row, state.all_grids)
        levels = {j: extent.levels for j, extent in enumerate(state.reference.extents)}
        self._schema = Schema(probes, state.order, state.named, levels)
        self._held_out, options = _without_target(state.model, Rows(probes), self._options)
        self._needs_offset = needs_offset(state.model)
        self._needs_target = options is not self._options
        if isinstance(self._held_out.predictor, EstimatorPredictor):  # Others learn classes from y.
            check_class_weight(options.class_weight, self._held_out.predictor.classes)
        quiet, self._doubts = self._tried(self._sweeper_for(self._held_out, options))
        self._sweeper = replace(quiet, options=options)
        sets = quiet.for_sets()
        self._of_sets = sets and self._tried(sets)[0]
        self._splitting = Splitting.of(self._sweeper, self._held_out, state.basis)
        self._state = replace(state, basis=self._splitting.basis)
        if options.pairs is not None:  # Pairs have kernels of their own.
            few = self._held_out.of_table(probes.take(np.arange(2)))
            if isinstance(options.pairs, Integral):
                quiet = replace(quiet, options=replace(quiet.options, pairs=1))
            explain_pairs(quiet.sweep(few, checked=quiet.engine), np.ones(2))

    def _tried(self, sweeper: Sweeper) -> tuple[Sweeper, Doubts]:
        """Prepare the first engine that agrees with the model on the probes."""
        return sweeper.quiet().attempt(
            self._held_out, lambda one: (one, Trial(one, self._held_out, self._schema).run())
        )

    def _sweeper_for(self, held_out: HeldOut, options: Options) -> Sweeper:
        state = self._state
        question = resolve(held_out, options)
        return Sweeper(options, question, state.replacement, state.reference, state.sets, math.inf)

    @property
    def feature_names(self) -> list[Hashable]:
        return [grid.feature.name for grid in self._sweeper.grids]

    @property
    def engine(self) -> str:
        return self._sweeper.engine

    def effects(self, X: Any, *, offset: Any = None) -> Array:
        """Give only the effects: how far each feature moves each row's prediction.

        Parameters
        ----------
        X : table, list of dicts, or one row as a dict, a Series or a 1-D array
            Numbers, text and None take the types of the reference. Other columns are left out.
        offset : array of shape (n_rows,), number or column name, optional
            Added on the model's link scale, for a model that was trained with one.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
        """
        data, table = self._read(X, None, None, None, offset)
        if table.n_rows > 1:
            self._check_size(table, replace(self._options, pairs=None))
        with self._turn:
            sweeper, held_out, checked = self._job(data, table)
            return sweeper.sweep(held_out, ["effects"], checked=checked).effects

    def explain(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        shapley: bool | str = False,
    ) -> Explanation:
        """Give the explanation that `explain_fitted` gives with this reference and these options.

        `X` is as in `effects`, and the other arguments are as in `explain_fitted`. For one row,
        each may be a single value.

        Returns
        -------
        Explanation
        """
        wanted = parse_options({"shapley": shapley}).shapley
        data, table = self._read(X, y, sample_weight, groups, offset)
        if table.n_rows > 1:
            self._check_size(table, self._options)
        if isinstance(data.table, Records) or not self._schema.has_names(data.table):
            data = replace(data, table=self._shown(X, table))
        with self._turn:
            sweeper, held_out, checked = self._job(data, table)
            weights = self._options.class_weight
            check_class_weight(weights, held_out.predictor.classes, data.y is not None)
            for_sets = None
            if self._of_sets and sweeper.prepared:
                sets = _asking(self._of_sets, sweeper.question, held_out)
                for_sets = (sets, checked and sets.engine)
            split = partial(self._splitting.split, wanted, checked)
            return Explanation(explained(sweeper, held_out, checked, None, for_sets, split))

    def shapley(self, X: Any, *, offset: Any = None) -> Array:
        """Give only the Shapley values, as in `Explanation.shapley`. The arguments are those of `effects`.

        They are exact for trees and linear models. Those of other models are sampled from rows of the
        reference, so they are refused once the explainer has been pickled.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            With `base_value` and any offset, a row adds up to the model's followed score.
        """
        data, table = self._read(X, None, None, None, offset)
        limits.check_result_size(
            replace(self._options, pairs=None), table.n_rows, len(self._sweeper.grids), 1
        )
        with self._turn:
            return self._splitting.values(*self._job(data, table))

    def transform(
        self, X: Any, *, what: str = "effects", keep: Any = (), offset: Any = None
    ) -> Any:
        """Give a frame of the kind of `X`, with the `keep` columns and then one for each feature.

        Parameters
        ----------
        X : pandas, polars, Arrow, Dask or Spark frame, or anything that `effects` takes
            For Dask and Spark the result is lazy, and each of their workers loads the explainer once.
        what : {"effects", "shapley"}, default="effects"
        keep : column name(s), optional
            Columns of `X` to copy, such as an identifier.
        offset : number, column name or array of shape (n_rows,), optional
            As in `effects`. A lazy frame takes no array.

        Examples
        --------
        >>> import cliqueml as cq
        >>> X, y = cq.datasets.and_gate()
        >>> explainer = cq.Explainer(lambda rows: rows.v1 * rows.v2, X)
        >>> list(explainer.transform(X.assign(customer=X.index), keep="customer"))
        ['customer', 'v1', 'v2', 'v3']
        """
        check_choice("what", what, ["effects", "shapley"])
        inputs = self._schema.example.names if self._schema.named else []
        keep = list(dict.fromkeys(keep)) if pd.api.types.is_list_like(keep) else [keep]
        return Scoring(what, inputs, self.feature_names, keep, offset).run(self, X)

    @property
    def base_value(self) -> float | Array:
        """The reference's mean output on the scale of `shapley`: one for each class, if rows follow their own."""
        with self._turn:
            return self._splitting.base_value(self._sweeper, self._held_out)

    def curves(self, X: Any, feature: Hashable) -> Curves:
        """Give each row's predictions over the grid of one feature. `X` is as in `effects`.

        Returns
        -------
        Curves
        """
        names = self.feature_names
        if not pd.api.types.is_hashable(feature) or feature not in names:
            if type(feature) is not int or not 0 <= feature < len(names):
                raise ValueError(f"{show(feature)} is not a feature. {suggestion(feature, names)}")
            feature = names[feature]
        data, table = self._read(X, None, None, None, None)
        with self._turn:
            held_out = self._hold_out(data, table)
            options = replace(self._options, loss=AUTO, output=None, scale="response")
            return curves_of(self._sweeper_for(held_out, options), held_out, names.index(feature))

    def counterfactuals(
        self,
        X: Any,
        *,
        to: Any = None,
        below: float | None = None,
        above: float | None = None,
        vary: Any = None,
        max_changes: int = 3,
        offset: Any = None,
    ) -> pd.DataFrame:
        """Find the fewest and then the smallest changes that make each row meet one goal.

        The model's own ``predict`` confirms every answer. Answers describe the model, not the world.

        Parameters
        ----------
        X, offset
            As in `effects`.
        to : class label, optional
            The class that the model should choose.
        below, above : float, optional
            A bound for the followed output, on the response scale.
        vary : list or mapping, optional
            The features that may change; by default, all. A mapping gives each a limit: None,
            ``"up"``, ``"down"``, ``(low, high)``, or a list of values. The columns that are tied
            to a changed one follow it, as a total follows its parts, within any limits of their own.
        max_changes : int, default=3
            The most features to change, up to 10.

        Returns
        -------
        DataFrame
            With the index of `X`: whether one was ``found``; its ``changes``, as a dict from column
            to new value; ``n_changes``, in features; the ``prediction`` after them; their ``cost``,
            as the summed shifts in rank from 0 to 1, and 0.5 for a level; and a ``sentence``.

        Examples
        --------
        >>> import cliqueml as cq
        >>> import pandas as pd
        >>> loans = pd.DataFrame({"amount": range(100, 2100, 10), "years": [1, 2, 3, 4] * 50})
        >>> explainer = cq.Explainer(lambda X: X.amount / X.years, loans)
        >>> explainer.counterfactuals({"amount": 1500, "years": 2}, below=400).sentence[0]
        'If amount were 797 rather than 1500, the prediction would be 398 rather than 750.'
        """
        check_goal(to, below, above)
        max_changes = check_integer("max_changes", max_changes, 1, MOST_CHANGES)
        varied = read_vary(vary, self._sweeper.grids, self._schema.example.names)
        data, table = self._read(X, None, None, None, offset)
        if self._needs_offset:
            check_offset_is_given(self._state.model, data)
        with self._turn:
            sweeper, choices, followers = self._for_search(to, varied)
            check_size(table.n_rows, choices, max_changes)
            goal = Goal(
                sweeper.question, above if below is None else below, 1 if below is None else -1
            )
            shift = self._hold_out(data, table).folds[0].shift

            def search(ready: Sweeper) -> pd.DataFrame:
                model = replace(ready.prepared[0], shift=shift)
                typical = ready.reference.typical
                request = Request(
                    model, choices, followers, self._schema, goal, max_changes, typical
                )
                return request.answer(table, data.offset, ready.options.task_bytes)

            found = sweeper.attempt(self._held_out, search)
        labelled = X if isinstance(X, pd.DataFrame) else self._shown(X, table).native
        return found.set_axis(labelled.index) if isinstance(labelled, pd.DataFrame) else found

    def _for_search(self, to: Any, varied: dict[int, Any]) -> tuple[Sweeper, list[Choices], Any]:
        """Prepare the model on the values within the limits. A service asks the same again."""
        key = repr((to, varied))
        last_key, found = self._last_search
        if key == last_key:
            return found  # type: ignore[no-any-return]
        if self._needs_target:
            raise ValueError("A risk score has no survival time without y, so it has no goal.")
        options = goal_options(self._options, self._held_out.predictor, to)
        sweeper = self._sweeper_for(self._held_out, options)
        if sweeper.question.column is None:
            raise ValueError(
                f"With several classes, a bound needs one to follow. Pass {option('output')} to "
                f"Explainer, or use {option('to')}."
            )
        choices = all_choices(sweeper.grids, varied, self._schema, sweeper.reference.extents)
        followers = all_followers(
            choices, sweeper.sets, sweeper.grids, self._schema, sweeper.reference.extents
        )
        grids = Replacement([one.grid(self._schema.example) for one in choices])
        # As a job of one row, it takes the kernels that are loaded, and waits for no others.
        sweeper = replace(sweeper, replacement=grids, failed=self._sweeper.failed, n_rows=1)
        sweeper = sweeper.ready(self._held_out)
        self._last_search = (key, (sweeper, choices, followers))
        return sweeper, choices, followers

    def _read(self, X: Any, *per_row: Any) -> tuple[Rows, Table]:
        """Give the request as it came, and its rows as the model takes them."""
        given = as_request(X)
        if given.n_rows == 1:
            per_row = tuple(_as_column(value, given, is_one_row(X)) for value in per_row)
        data = gather(given, *per_row)
        table = self._schema.conform(data.table)
        if self._state.named and not isinstance(given, Records):  # A dict's keys have no order.
            with self._turn:
                check_column_order(self._held_out, data.table, self._state.order)
        return data, table

    def _check_size(self, table: Table, options: Options) -> None:
        grids = self._sweeper.grids
        predictor = self._held_out.predictor
        limits.check_result_size(options, table.n_rows, len(grids), repeats=1)
        limits.check_exact_cost(self.engine, options, table.n_rows, grids)
        if options.pairs is not None:
            limits.check_cost(predictor.model, options, grids, table.n_rows, predictor.n_outputs)

    def _shown(self, X: Any, table: Table) -> Table:
        """Give the rows that an explanation keeps. A Series is a row with a label."""
        if not isinstance(X, pd.Series) or X.name is None:
            return table
        return PandasTable(table.to_pandas().set_axis([X.name]), table.names)

    def _hold_out(self, data: Rows, table: Table) -> HeldOut:
        if data.y is not None or self._needs_target:  # A target can tell the task and the classes.
            held_out = hold_out_all(self._state.model, replace(data, table=table), self._options)
            held_out.predictor.is_probed = True
            return replace(held_out, data=data)
        held_out = self._held_out.of_table(table)
        shift = shift_for(held_out.predictor, table, data, self._options.loss)
        return replace(held_out, data=data, folds=[replace(held_out.folds[0], shift=shift)])

    def _job(self, data: Rows, table: Table) -> tuple[Sweeper, HeldOut, str | None]:
        """Give a request's sweeper and rows, and the engine that needs no check on them, if any."""
        if self._needs_offset:
            check_offset_is_given(self._state.model, data)
        held_out = self._hold_out(data, table)
        sweeper = self._sweeper
        if data.y is not None or data.offset is not None:
            question = resolve(held_out, self._options)
            if not sweeper.prepared[0].serves(held_out.predictor, question):
                return self._sweeper_for(held_out, self._options), held_out, None
            sweeper = _asking(replace(sweeper, options=self._options), question, held_out)
        return sweeper, held_out, None if self._doubts.arise_in(table) else sweeper.engine


def _asking(sweeper: Sweeper, question: Question, held_out: HeldOut) -> Sweeper:
    """Put a request's question and offset to an engine that is ready."""
    prepared = replace(sweeper.prepared[0], question=question, shift=held_out.folds[0].shift)
    return replace(sweeper, question=question, prepared=[prepared])


def _without_target(model: Any, data: Rows, options: Options) -> tuple[HeldOut, Options]:
    """A risk score has survival curves only once `y` is known, so the score is prepared."""
    try:
        return hold_out_all(model, data, options), options
    except ValueError:
        if known_task(model, data, options) is not SURVIVAL:
            raise
        options = replace(options, task=None, classes=None, loss=AUTO)
        return hold_out_all(model, data, options), options


def _as_column(value: Any, row: Table, is_bare: bool) -> Any:
    """Beside one row, a single value is its own unless it names a column."""
    if value is None or not pd.api.types.is_scalar(value):
        return value
    names_column = row.has(value) or (isinstance(value, str | int) and not is_bare)
    return value if names_column else [value]


Explainer.__module__ = "cliqueml"  # So a pickle names only the public class.
