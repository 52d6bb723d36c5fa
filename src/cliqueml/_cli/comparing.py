"""What ``cliqueml compare`` prints for scripts."""

import json

from cliqueml._cli.findings import records
from cliqueml._result import gap_words
from cliqueml._result.comparison import Comparison


def as_json(comparison: Comparison, files: list[str]) -> str:
    gap = comparison._gap
    (overall,) = records(gap.overall.to_frame().T)
    found = {
        "what": "loss" if gap.of_loss else "prediction",
        "names": list(gap.names.values()),
        "paired": gap.paired,
        "differs": gap.is_clear,
        "difference": overall["difference"],
        "interval": [overall["ci_low"], overall["ci_high"]],
        "remainder": records(gap.remainder.to_frame().T)[0]["difference"],
        "loss" if gap.of_loss else "prediction": overall,
        "features": records(gap.table.reset_index()),
        "regions": records(comparison.regions()) if gap.paired else None,
        "findings": [line for line in (gap_words.verdict(gap), gap_words.carriers(gap)) if line],
        "notes": [note.shown() for note in gap_words.notes(gap)],
        "files": files,
    }
    return json.dumps(found, indent=2, default=str, allow_nan=False)
