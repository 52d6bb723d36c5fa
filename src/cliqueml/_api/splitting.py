"""An `Explainer`'s Shapley values: a ready exact method if the model has one, or else sampled paths."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cliqueml._data.table import evenly_spaced
from cliqueml._engines.shapley.method import Basis
from cliqueml._engines.shapley.sampled import CANDIDATES
from cliqueml._messages import Unsupported
from cliqueml._models.held_out import HeldOut
from cliqueml._sweep.shapley import Split, Splitter, check_sampled_cost, overlap, players_of
from cliqueml._sweep.sweeper import Answers, Sweeper
from cliqueml._typing import Array


@dataclass(frozen=True)
class Splitting:
    """The `basis` has the summary of an `exact` method, and some rows until it is pickled."""

    basis: Basis
    exact: Splitter | None

    @classmethod
    def of(cls, sweeper: Sweeper, probes: HeldOut, basis: Basis) -> "Splitting":
        """Prepare and check an exact method, and let go of all but a few rows of the reference."""
        exact = None
        if not overlap(sweeper.grids):
            with suppress(Unsupported):
                splitter = Splitter.exact(sweeper.quiet(), probes, basis)
                splitter.run(probes, np.full(probes.table.n_rows, sweeper.question.column or 0))
                exact = splitter
        few = basis.rows[evenly_spaced(len(basis.rows), CANDIDATES)]
        summary = exact.methods[0].summary if exact else basis.summary
        return cls(
            Basis(basis.table and basis.table.take(few), np.arange(len(few)), summary), exact
        )

    def check_is_exact(self) -> None:
        if self.exact is None:
            raise ValueError(
                "This model's Shapley values are sampled from rows of the reference, which are not "
                "sent to other machines. Ask for the effects, or pass a pandas frame."
            )

    def _exact_for(self, sweeper: Sweeper, held_out: HeldOut) -> Splitter:
        """A target can change what the model's outputs are, and then it is read again."""
        if self.exact is None:
            raise Unsupported("it has no exact method")
        if self.exact.sweeper.prepared[0].serves(held_out.predictor, sweeper.question):
            return Splitter(sweeper, self.exact.methods)
        return Splitter.exact(sweeper, held_out, self.basis)

    def _sampled_for(self, sweeper: Sweeper, held_out: HeldOut) -> Splitter:
        players_of(sweeper.grids, held_out.table)
        if self.basis.table is None:
            raise ValueError(
                "This Explainer was loaded from a pickle, which lacks what its Shapley values need. "
                "It is from cliqueml 1.x, or they are sampled from rows of the reference, which a "
                "pickle never holds. Prepare it again, with Explainer(model, reference)."
            )
        check_sampled_cost(len(sweeper.grids), held_out.table.n_rows)
        return Splitter.sampled(sweeper, held_out, self.basis)

    def split(self, wanted: bool | str, checked: str | None, answers: Answers) -> Split | None:
        """Do as `shapley.split` for a request. `checked` is as in `Sweeper.sweep`."""
        if not wanted:
            return None
        job = (answers.sweeper, answers.held_out)
        with suppress(Unsupported):
            return self._exact_for(*job).split(answers, check=checked is None)
        return None if wanted == "auto" else self._sampled_for(*job).split(answers)

    def values(self, sweeper: Sweeper, held_out: HeldOut, checked: str | None) -> Array:
        if (column := sweeper.question.column) is not None:
            with suppress(Unsupported):
                columns = np.full(held_out.table.n_rows, column)
                exact = self._exact_for(sweeper, held_out)
                return exact.run(held_out, columns, check=checked is None)["shapley"]
        # A sweep gives each row's likeliest class, and names any value that the model refuses.
        found = self.split(True, checked, sweeper.sweep(held_out, ["values"], checked=checked))
        assert found is not None
        return np.asarray(found.fields["shapley"])

    def base_value(self, sweeper: Sweeper, probes: HeldOut) -> float | Array:
        splitter = self.exact or self._sampled_for(sweeper, probes)
        (breakdown,) = splitter.breakdowns(probes)
        mean, question = breakdown.method.mean[None], sweeper.question
        if question.column is not None:
            return float(breakdown.level(mean, question.column)[0])
        return np.array([breakdown.level(mean, k)[0] for k in range(len(question.labels))])
