"""The public `report`."""

import os
from pathlib import Path
from typing import Any

from cliqueml._api.comparison import Comparison
from cliqueml._api.explanation import Explanation, result_of
from cliqueml._machine import atomic
from cliqueml._result.arguments import in_unit
from cliqueml._result.labels import Labels


def report(
    explanation: Explanation | Comparison,
    path: str | os.PathLike[str] | None = None,
    *,
    include_rows: bool = True,
    unit: str | None = None,
    labels: Labels = None,
) -> Any:
    """Write the findings as one HTML file, which opens offline and makes no request.

    Parameters
    ----------
    explanation : Explanation or Comparison
    path : str or path-like, optional
        The ``.html`` file to write. An existing one is replaced.
    include_rows : bool, default=True
        With False, the file holds summaries only, and no row's label, data or values. That of a
        comparison holds at most five rows' labels, targets, predictions and three leading features.
    unit : str, optional
        The unit of a numeric target or of survival time, such as ``"$"``, ``"MPa"`` or ``"days"``.
    labels : mapping, optional
        Words to show for columns, the target and its classes, as in ``{"bmi": "Body mass", 1: "ill"}``.

    Returns
    -------
    Path
        Without `path`, the page's text. Either shows the report as the last line of a notebook's cell.

    Examples
    --------
    >>> import cliqueml as cq
    >>> exp = cq.explain("forest", *cq.datasets.and_gate())
    >>> cq.report(exp, "report.html").name
    'report.html'
    """
    from cliqueml._present.report.inline import Page, ReportPath
    from cliqueml._present.report.page import render, render_comparison

    if path is not None and Path(path).suffix.lower() not in (".html", ".htm", ""):
        raise ValueError(
            f"A report is an HTML page, so {Path(path).name} would not open. End the name in .html; "
            "for a PDF, print that page from a browser."
        )
    if isinstance(explanation, Comparison):
        html = render_comparison(explanation._gap.in_unit(unit).relabelled(labels), include_rows)
    else:
        html = render(in_unit(result_of(explanation, labels), unit), include_rows)
    if path is None:
        return Page(html)
    with atomic(Path(path)) as draft:
        draft.write_text(html, encoding="utf-8", errors="replace")
    written = ReportPath(path)
    written.page = Page(html)
    return written
