"""What ``cliqueml compare`` prints for scripts."""

import json

from cliqueml._cli.findings import records
from cliqueml._result import gap_words
from cliqueml._result.comparison import Comparison


def as_json(comparison: Comparison, files: list[str]) -> str:
    gap = comparison._gap
    (overall,) = records(gap.overall.to_frame().T)
    found = {
        "paired": gap.paired,
        "differs": gap.is_clear,
        "loss_difference": overall["difference"] if gap.labelled else None,
        "loss_interval": [overall["ci_low"], overall["ci_high"]] if gap.labelled else None,
        "loss" if gap.labelled else "prediction": overall,
        "features": records(gap.table.reset_index()),
        "regions": records(comparison.regions()) if gap.paired else None,
        "findings": [line for line in (gap_words.verdict(gap), gap_words.carriers(gap)) if line],
        "notes": [str(note) for note in gap_words.notes(gap)],
        "files": files,
    }
    return json.dumps(found, indent=2, default=str, allow_nan=False)
