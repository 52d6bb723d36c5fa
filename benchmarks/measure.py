"""Time calls, and write the results into a page of the docs."""

from __future__ import annotations

import os
import platform
import re
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"


def best_times(*calls: Callable[[], object], rounds: int = 7) -> list[float]:
    """Give each call's fastest time. The calls take turns, so they meet the same noise."""
    times = [float("inf")] * len(calls)
    for _ in range(rounds):
        for k, call in enumerate(calls):
            start = time.perf_counter()
            call()
            times[k] = min(times[k], time.perf_counter() - start)
    return times


def once(call: Callable[[], object]) -> float:
    return best_times(call, rounds=1)[0]


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:,.{1 if value < 100 else 0}f} s"


def speed_up(other: float, ours: float) -> str:
    """Give the other time over ours. In the docs, only such ratios are bold."""
    ratio = other / ours
    digits = 0 if ratio >= 10 else 1 if ratio >= 2 else 2
    return f"**{ratio:,.{digits}f}×**"


def data_file(name: str) -> Path | None:
    path = Path(os.environ.get("CLIQUEML_DATA", "")) / name
    return path if path.is_file() else None


def machine(*packages: str) -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    processor = named[1] if named else platform.processor()
    return f"Measured on {os.cpu_count()} cores ({processor}), Python {platform.python_version()}, {versions}."


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def publish(page: str, name: str, text: str) -> None:
    """Replace the text between ``<!-- name -->`` and ``<!-- /name -->``, and print it."""
    print(text, end="\n\n", flush=True)
    path = DOCS / page
    before, _, rest = path.read_text().partition(f"<!-- {name} -->")
    _, found, after = rest.partition(f"<!-- /{name} -->")
    if not found:
        raise ValueError(f"{path} has no section {name!r}.")
    path.write_text(f"{before}<!-- {name} -->\n\n{text}\n\n<!-- /{name} -->{after}")
