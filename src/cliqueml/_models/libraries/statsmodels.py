"""statsmodels. Its fitted results take columns by position, and check none of their names."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cliqueml._method import links
from cliqueml._models.libraries import jobs

#: By the class of a GLM's link, or of any other model.
_LINKS = {
    **dict.fromkeys(["Identity", "OLS", "WLS", "GLS"], links.IDENTITY),
    **dict.fromkeys(["Log", "Poisson", "NegativeBinomial", "NegativeBinomialP"], links.EXP),
    "Logit": links.SIGMOID,
    "Probit": links.PROBIT,
    "CLogLog": links.CLOGLOG,
}


class Calling(jobs.Calling):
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


class Objectives(jobs.Objectives):
    def link(self, model: Any) -> links.Link | None:
        inner = getattr(model, "model", None)
        family = getattr(inner, "family", None)
        return _LINKS.get(type(inner if family is None else family.link).__name__)

    def needs_offset(self, model: Any) -> bool:
        inner = getattr(model, "model", None)
        return any(np.any(getattr(inner, name, None)) for name in ("offset", "exposure"))
