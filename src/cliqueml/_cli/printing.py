"""What the commands print of a file and of a result."""

from pathlib import Path

from cliqueml._api.explanation import Explanation
from cliqueml._cli.files.tables import Reading
from cliqueml._messages import listing
from cliqueml._present.findings import findings
from cliqueml._present.json_text import findings_json
from cliqueml._present.text import in_full
from cliqueml._printout import as_text


def describe_reading(path: Path, reading: Reading) -> str:
    kinds = [
        f"{len(names)} {kind}" + (f" ({listing(names, 4)})" if kind != "number" else "")
        for kind, names in reading.kinds().items()
    ]
    lines = [
        f"Read {path.name}: {reading.format}.",
        f"  {len(reading.frame):,} rows. Columns: {', '.join(kinds)}.",
        f"  Row label: {'the position, from 0' if reading.label is None else f'{reading.label!r}, an identifier'}.",
        f"  Left out: {reading.left_out:,} rows with no target." if reading.left_out else None,
        *(f"  {remark}" for remark in reading.remarks),
    ]
    return as_text(lines) + "\n"


def print_findings(
    explanation: Explanation, files: list[str], as_json: bool, reading: Reading | None = None
) -> None:
    found = findings(explanation._result)
    read = None if reading is None else {
        "format": reading.format, "columns": reading.kinds(), "row_label": reading.label,
        "rows_left_out": reading.left_out, "remarks": reading.remarks,
    }  # fmt: skip
    print(findings_json(found, files, read) if as_json else in_full(found, files), flush=True)
