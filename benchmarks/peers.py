"""Serve another library's Shapley values, from any Python that has it. It needs no cliqueml.

The arguments are a peer's name, a pickled model and saved rows. For each count that it reads, it
explains that many rows and prints the seconds that took. Reading the model is not timed.
"""

import pickle
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np


def prepared(name, model):
    if name == "TreeExplainer":
        explainer = import_module("shap").TreeExplainer(model)
        return lambda X: explainer.shap_values(X, check_additivity=False)
    if name == "shapiq":
        return import_module("shapiq").TreeExplainer(model).explain_X
    if name == "woodelf":
        explainer = import_module("woodelf.explainer").WoodelfExplainer(model)
        return lambda X: explainer.shap_values(import_module("pandas").DataFrame(X), verbose=False)
    if hasattr(model, "booster_"):
        return lambda X: model.booster_.predict(X, pred_contrib=True, num_threads=1)
    matrix, booster = import_module("xgboost").DMatrix, model.get_booster()
    return lambda X: booster.predict(matrix(X, nthread=1), pred_contribs=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    explain = prepared(sys.argv[1], pickle.loads(Path(sys.argv[2]).read_bytes()))
    X = np.load(sys.argv[3])
    for line in sys.stdin:
        start = time.perf_counter()
        if n_rows := int(line):
            explain(X[:n_rows])
        print(time.perf_counter() - start, flush=True)
