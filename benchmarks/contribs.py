"""Serve XGBoost's `pred_contribs` from another Python, which needs only XGBoost and NumPy.

The arguments are a saved model and saved rows. For each count that it reads, it explains that many
rows and prints the seconds that took.
"""

import sys
import time

import numpy as np
import xgboost

if __name__ == "__main__":
    booster = xgboost.Booster({"nthread": 1}, model_file=sys.argv[1])
    X = np.load(sys.argv[2])
    for line in sys.stdin:
        start = time.perf_counter()
        if n_rows := int(line):
            booster.predict(xgboost.DMatrix(X[:n_rows], nthread=1), pred_contribs=True)
        print(time.perf_counter() - start, flush=True)
