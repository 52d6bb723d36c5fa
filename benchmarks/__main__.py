"""Run the named benchmarks, or all of them: ``python -m benchmarks [NAME ...]``."""

import argparse
import importlib
import os
import warnings

NAMES = (
    "jobs",
    "rivals",
    "shapley",
    "serving",
    "kernels",
    "engines",
    "survival",
    "anomalies",
    "wrappers",
    "onnx_models",
    "growth",
    "overhead",
    "gpu",
    "check",
    "startup",
    "what_ifs",
    "stability",
    "decisions",
    "grids",
    "dependence",
    "calibration",
    "significance",
    "ties",
    "selection",
    "pairs",
    "audit",
    "gaps",
    "sizes",
    "report",
    "notes",
    "shifted",
    "monitoring",
    "spark",
    "streaming",
    "reading",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no benchmark {unknown.pop()!r}")
    # Set before any library loads, so that every contender gets one thread.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MPLBACKEND="Agg")
    os.environ.update(PYTHONWARNINGS="ignore", TQDM_DISABLE="1")
    warnings.simplefilter("ignore")
    for name in names:
        importlib.import_module(f"benchmarks.{name}").main()
