"""A report that shows in a notebook's cell, with no server."""

import html
from pathlib import Path, PosixPath, WindowsPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    _OwnPath = Path
else:
    _OwnPath = WindowsPath if isinstance(Path(), WindowsPath) else PosixPath


class Page(str):
    """The text of a report."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "<A cliqueml report>"

    def _repr_html_(self) -> str:
        """The frame keeps the page's script and styles apart from the notebook's, and its links inside."""
        page = self.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="cliqueml report" sandbox="allow-scripts allow-forms" '
            f'style="width:100%;height:760px;border:0;background:white" srcdoc="{html.escape(page)}"></iframe>'
        )


class ReportPath(_OwnPath):
    """Where a report was written. The paths that come from it have no `page`."""

    page: Page | None = None

    def _repr_html_(self) -> str | None:
        return self.page and self.page._repr_html_()
