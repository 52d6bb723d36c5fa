"""What the run-time check costs."""

from unittest.mock import patch

from benchmarks.cases import Case, headline_cases, use_kernels
from benchmarks.measure import best_times


def unchecked(case: Case) -> None:
    with patch("cliqueml._sweep.tasks.check_answers", lambda *_: None):
        case.explain()


def main() -> None:
    use_kernels()
    shares = []
    for case in headline_cases():
        checked, bare = best_times(case.explain, lambda case=case: unchecked(case), rounds=15)
        shares.append(f"{1 - bare / checked:.0%} ({case.name})")
    print(f"The run-time check takes {', '.join(shares)} of a call.")
