"""CLIQUE local variable importance: which variables matter for which rows."""

import importlib
from typing import TYPE_CHECKING, Any

from cliqueml import datasets
from cliqueml._analysis.contrasts import Contrast
from cliqueml._api import cross_fit, curves, explain, explain_fitted
from cliqueml._messages import CliqueWarning
from cliqueml._models.fold_models import FoldModels
from cliqueml._report import report
from cliqueml._result.comparison import Comparison, compare
from cliqueml._result.curves import Curves
from cliqueml._result.explanation import Explanation, load
from cliqueml._stream import explain_dataset

__version__ = "1.0.0"

__all__ = [
    "CliqueWarning",
    "Comparison",
    "Contrast",
    "Curves",
    "Explanation",
    "FoldModels",
    "compare",
    "cross_fit",
    "curves",
    "datasets",
    "explain",
    "explain_dataset",
    "explain_fitted",
    "load",
    "plot",
    "report",
]

if TYPE_CHECKING:
    from cliqueml import plot
else:

    def __getattr__(name: str) -> Any:
        if name == "plot":  # Loads matplotlib.
            return importlib.import_module("cliqueml.plot")
        raise AttributeError(f"module 'cliqueml' has no attribute {name!r}")
