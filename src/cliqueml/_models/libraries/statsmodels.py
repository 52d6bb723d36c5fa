"""statsmodels. Its fitted results take columns by position, and check none of their names."""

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
        columns = getattr(getattr(inner, "data", None), "orig_exog", None)
        has_names = isinstance(columns, pd.DataFrame | pd.Series) and not hasattr(inner, "formula")
        return list(pd.DataFrame(columns).columns) if has_names else None


class Objectives(jobs.Objectives):
    def link(self, model: Any) -> links.Link | None:
        inner = getattr(model, "model", None)
        family = getattr(inner, "family", None)
        return _LINKS.get(type(inner if family is None else family.link).__name__)

    def needs_offset(self, model: Any) -> bool:
        inner = getattr(model, "model", None)
        return any(np.any(getattr(inner, name, None)) for name in ("offset", "exposure"))
