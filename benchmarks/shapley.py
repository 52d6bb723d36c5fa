"""Prepared Shapley values against every other implementation that installs, on one thread."""

from __future__ import annotations

import subprocess
import sys
import tracemalloc
from contextlib import ExitStack
from functools import partial

import numpy as np

import cliqueml as cq
from benchmarks.cases import Case, cases_with_gaps, friedman, headline_cases, other_cases
from benchmarks.measure import best_times, machine, once, publish, seconds, speed_up, table
from benchmarks.rivals import NEWEST_PYTHON, PATIENCE, ROUNDS, Timed, cell, served

OWN = "The library's own"
PEERS = ("TreeExplainer", OWN, "shapiq", "woodelf")
SINGLE_ROUNDS = 30
#: woodelf builds tables in every call, so it runs on all rows, once, for up to this many seconds.
WOODELF_SECONDS = 40


def race(case: Case) -> tuple[list[str], list[float]]:
    """Give the case's line, and our speed-ups over TreeExplainer and over the fastest peer."""
    ours = cq.Explainer(case.model, case.X).shapley
    is_booster = type(case.model).__module__.partition(".")[0] != "sklearn"
    theirs: dict[str, Timed] = {}
    with ExitStack() as stack:
        names = [name for name in PEERS[:3] if is_booster or name != OWN]
        peers = {name: stack.enter_context(served(name, case)) for name in names}
        sizes = {name: peer.affordable_parts(PATIENCE) for name, peer in peers.items()}
        timers = [partial(once, partial(ours, case.X))]
        timers += [partial(peer.time, sizes[name]) for name, peer in peers.items()]
        spent, *times = np.min([[timer() for timer in timers] for _ in range(ROUNDS)], axis=0)
        for name, time in zip(peers, times, strict=True):
            theirs[name] = peers[name].whole_job(sizes[name], 0, time)
        (our_row,) = best_times(partial(ours, case.X[:1]), rounds=SINGLE_ROUNDS)
        own = peers.get(OWN, peers["TreeExplainer"])
        their_row = min(own.time(1) for _ in range(SINGLE_ROUNDS))
    with served("woodelf", case, WOODELF_SECONDS) as woodelf:
        if (time := woodelf.time(len(case.X))) < np.inf:
            theirs["woodelf"] = Timed(time, is_scaled=False)
    cells = [cell(theirs.get(name), spent) for name in PEERS]
    cells[-1] = cells[-1] if "woodelf" in theirs else "did not finish"
    one_row = f"{seconds(our_row)} ({speed_up(their_row, our_row)})"
    fastest = min(one.seconds for one in theirs.values())
    line = [case.name, seconds(spent), *cells, one_row]
    return line, [theirs["TreeExplainer"].seconds / spent, fastest / spent]


def growth() -> str:
    case = friedman("LightGBM")
    ours = cq.Explainer(case.model, case.X, max_memory="20MB").shapley
    many = np.tile(case.X, (50, 1))
    few, all_of_them = best_times(partial(ours, many[:20_000]), partial(ours, many), rounds=3)
    tracemalloc.start()
    result = ours(many)
    working = tracemalloc.get_traced_memory()[1] - result.nbytes
    tracemalloc.stop()
    return (
        f"From 20,000 to 200,000 rows, LightGBM's time grows {all_of_them / few:.1f}×. With "
        f'`max_memory="20MB"`, those take {working / 1e6:.0f} MB besides the result.'
    )


def peer_versions() -> str:
    names = "shap", "shapiq", "woodelf-explainer", "lightgbm"
    code = f"""from importlib.metadata import version; import xgboost
print(*(f"{{name}} {{version(name)}}" for name in {names}), "xgboost " + xgboost.__version__, sep=", ")"""
    return subprocess.check_output([NEWEST_PYTHON or sys.executable, "-I", "-c", code], text=True)


def main() -> None:
    cases = [*headline_cases(), *cases_with_gaps(), *other_cases()]
    lines, ratios = zip(*map(race, cases), strict=True)
    over_shap, over_all = np.min(ratios[:4], axis=0)
    header = ["Case", "cliqueml", *PEERS, "One row, against the library's own or TreeExplainer"]
    summary = (
        f"On the first four cases, cliqueml is at least **{over_shap:.0f}×** as fast as TreeExplainer, "
        f"and **{over_all:.0f}×** as fast as the fastest peer. {growth()}"
    )
    versions = f"{machine('numba')} The peers are {peer_versions().strip()}."
    publish("evidence/speed.md", "shapley", f"{table(header, lines)}\n\n{summary} {versions}")
