"""CLIQUE local variable importance: which variables matter for which rows."""

from cliqueml import datasets
from cliqueml._api import cross_fit, explain, explain_fitted
from cliqueml._messages import CliqueWarning
from cliqueml._models.fold_models import FoldModels
from cliqueml._result.explanation import Explanation

__version__ = "1.0.0"

__all__ = [
    "CliqueWarning",
    "Explanation",
    "FoldModels",
    "cross_fit",
    "datasets",
    "explain",
    "explain_fitted",
]
