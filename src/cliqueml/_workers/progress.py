"""A progress bar on standard error."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(
    wanted: bool | None, label: str, total: int, unit: str
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the bar.

    With `wanted` None, the bar shows in terminals and notebooks, once a second has passed.
    """
    if not (_someone_is_watching() if wanted is None else wanted):
        yield lambda _: None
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
