"""Reproduce the CLIQUE paper, and write paper.md with its figures."""

from __future__ import annotations

import argparse
import importlib
import pickle
import sys
import time
from pathlib import Path

import matplotlib

from reproduce.page import write_page
from reproduce.setting import DATA_HELP, Setting, data_path

NAMES = (
    "simulations",
    "lichen",
    "digits",
    "concrete",
    "grid_size",
    "timing",
    "correlated",
    "folds",
    "losses",
    "lichen_xgboost",
    "studies",
)
ROOT = Path(__file__).resolve().parent.parent


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m reproduce", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument(
        "--quick", action="store_true", help="only exercise the code; leaves docs/ alone"
    )
    parser.add_argument("--fresh", action="store_true", help="run finished experiments again")
    parser.add_argument(
        "--work",
        type=Path,
        default=ROOT / "build" / "reproduce",
        help="where finished experiments are kept",
    )
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"there is no experiment {unknown.pop()!r}")
    matplotlib.use("Agg")
    work = options.work / ("quick" if options.quick else "full")
    work.mkdir(parents=True, exist_ok=True)
    experiments = {name: importlib.import_module(f"reproduce.{name}") for name in NAMES}
    finished, lacking = {}, set()
    for k, (name, experiment) in enumerate(experiments.items(), 1):
        kept = work / f"{name}.pickle"
        if name in (options.names or NAMES) and (options.fresh or not kept.exists()):
            missing = {file for file in experiment.FILES if data_path(file) is None}
            lacking |= missing
            print(
                f"[{k}/{len(NAMES)}] {name}{': skipped' * bool(missing)}",
                file=sys.stderr,
                flush=True,
            )
            if not missing:
                start = time.perf_counter()
                results = experiment.run(Setting(options.quick))
                seconds = time.perf_counter() - start
                print(f"It took {seconds:.0f} s.", file=sys.stderr, flush=True)
                kept.with_suffix(".part").write_bytes(pickle.dumps((results, seconds)))
                kept.with_suffix(".part").replace(kept)
        if kept.exists():
            finished[name], _ = pickle.loads(kept.read_bytes())
    if lacking:
        print(f"Missing: {', '.join(sorted(lacking))}. {DATA_HELP}", file=sys.stderr)
    folder = work if options.quick else ROOT / "docs"
    print(f"Wrote {write_page(folder, experiments, finished)}")


if __name__ == "__main__":
    main()
