"""statsmodels. Its fitted results take columns by position, and check none of their names."""

from typing import Any

import numpy as np
import pandas as pd

from cliqueml._data.table import Table
from cliqueml._method.tasks import Task
from cliqueml._models.libraries.base import Library
from cliqueml._typing import Array


class Statsmodels(Library):
    package = "statsmodels"

    def trained_names(self, model: Any) -> Any:
        """A formula finds its own columns by name."""
        inner = getattr(model, "model", None)
        columns = getattr(getattr(inner, "data", None), "orig_exog", None)
        has_names = isinstance(columns, pd.DataFrame | pd.Series) and not hasattr(inner, "formula")
        return list(pd.DataFrame(columns).columns) if has_names else None

    def native_predictor(
        self, model: Any, sample: Table, y: Any, task: Task | None, classes: Array | None
    ) -> None:
        inner = getattr(model, "model", None)
        for name in ("offset", "exposure"):
            if y is not None and np.any(getattr(inner, name, None)):
                raise ValueError(
                    f"This model was fitted with an {name}, which its predict leaves out for new "
                    "rows. Explain a function that passes it."
                )


LIBRARY = Statsmodels()
