"""Progress on standard error: a bar for someone who is watching, or else a line now and then."""

import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cliqueml._note import ON_COMMAND_LINE

_SECONDS_A_LINE = 5


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@dataclass
class _Log:
    """Prints how far a step has come, at most every few seconds, and nothing for a quick one."""

    label: str
    total: int
    unit: str
    done: int = 0
    last: float = field(default_factory=time.monotonic)

    def __call__(self, more: int) -> None:
        self.done += more
        if time.monotonic() - self.last >= _SECONDS_A_LINE:
            self.last = time.monotonic()
            line = f"{self.label}: {self.done:,} of {self.total:,} {self.unit}s"
            print(line, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(
    wanted: bool | None, label: str, total: int, unit: str
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the bar.

    With `wanted` None, the bar shows in terminals and notebooks, once a second has passed.
    """
    if not (_someone_is_watching() if wanted is None else wanted):
        is_logged = wanted is None and ON_COMMAND_LINE.get()
        yield _Log(label, total, unit) if is_logged else lambda _: None
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Without ipywidgets, tqdm warns and draws a text bar.
        from tqdm.auto import tqdm

    delay = 0 if wanted else 1
    with tqdm(
        total=total, desc=label, unit=unit, delay=delay, leave=bool(wanted), miniters=0
    ) as bar:
        timer = threading.Timer(delay + 0.1, bar.update, [0])  # The first step may be a long fit.
        timer.daemon = True
        timer.start()
        try:
            yield bar.update
        finally:
            timer.cancel()
