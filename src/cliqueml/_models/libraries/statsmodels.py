"""statsmodels. Its fitted results take columns by position, and check none of their names."""

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._models.calling.functions import FunctionPredictor
from cliqueml._models.calling.predictor import Hints, Predictor
from cliqueml._models.libraries import defaults
from cliqueml._models.nesting import package_of
from cliqueml._question import links
from cliqueml._question.tasks import REGRESSION
from cliqueml._typing import Array

#: Unless told otherwise, these add the offsets of their training rows to any others.
_KEEP_OFFSETS = ("NegativeBinomialP", "GeneralizedPoisson")
#: By the class of a model without a family.
_MODEL_LINKS = {
    **dict.fromkeys(["OLS", "WLS", "GLS"], links.IDENTITY),
    **dict.fromkeys(["Poisson", "NegativeBinomial", *_KEEP_OFFSETS], links.EXP),
    "Logit": links.SIGMOID,
    "Probit": links.PROBIT,
}
#: By the class of a family's link, in lower case as its older spelling is.
_FAMILY_LINKS = {
    "identity": links.IDENTITY,
    "log": links.EXP,
    "logit": links.SIGMOID,
    "probit": links.PROBIT,
    "cloglog": links.CLOGLOG,
    **dict.fromkeys(["inversepower", "inverse_power"], links.RECIPROCAL),
}


class Library(defaults.Library):
    def native_predictor(self, model: Any, hints: Hints) -> Predictor | None:
        keeps = type(getattr(model, "model", None)).__name__ in _KEEP_OFFSETS
        if keeps and self.needs_offset(model):
            return FunctionPredictor(
                model, REGRESSION, 1, partial(model.predict, offset=0, exposure=1)
            )
        return None

    def trained_names(self, model: Any) -> Any:
        """A formula finds its own columns by name."""
        inner = getattr(model, "model", None)
        if hasattr(inner, "formula"):
            return None
        columns = getattr(getattr(inner, "data", None), "orig_exog", None)
        if isinstance(columns, pd.DataFrame | pd.Series):
            return list(pd.DataFrame(columns).columns)
        # Once the data are removed, an array's made-up names look like a frame's own.
        (names,) = self.likely_names(model)
        may_be_made_up = all(re.fullmatch(r"const|x\d+", str(name)) for name in names)
        are_columns = columns is None and not getattr(inner, "k_extra", 0)
        return names if are_columns and not may_be_made_up else None

    def likely_names(self, model: Any) -> list[list[Any]]:
        """Its parameters are named after the columns, and then any that have no column."""
        return [list(getattr(getattr(model, "model", None), "exog_names", None) or [])]

    def link(self, model: Any) -> links.Link | None:
        inner = getattr(model, "model", None)
        if (family := getattr(inner, "family", None)) is None:
            return _MODEL_LINKS.get(type(inner).__name__)
        own = family.link
        name = type(own).__name__.lower() if package_of(own) == "statsmodels" else ""
        if name in ("negativebinomial", "nbinom"):
            return links.Link(
                own.inverse, None, partial(_canonical, own.alpha), "negative binomial"
            )
        if name in ("loglog", "logc", "cauchy"):
            return links.Link(own.inverse, None, own, name)
        return _FAMILY_LINKS.get(name)

    def needs_offset(self, model: Any) -> bool:
        inner = getattr(model, "model", None)
        return any(np.any(getattr(inner, name, None)) for name in ("offset", "exposure"))


def _canonical(alpha: float, mean: Array) -> Array:
    """The library's own link clips the negative means that a row may have without its offset."""
    return np.asarray(-np.log1p(1 / (alpha * mean)))
