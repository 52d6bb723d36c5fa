"""Findings and comparisons as JSON, for scripts."""

import json
from typing import Any

import pandas as pd

from cliqueml._answers.comparison import gap_words
from cliqueml._answers.comparison.gap import Gap
from cliqueml._answers.directions.directions import by_output
from cliqueml._answers.errors import errors
from cliqueml._answers.regions.regions import region_table
from cliqueml._answers.regions.search import regions_of
from cliqueml._answers.significance import evidence
from cliqueml._answers.summary.means import ranking_of
from cliqueml._answers.summary.overview import summary_by
from cliqueml._present.findings import Findings
from cliqueml._result.result import Result
from cliqueml._result.run import settings_of


def findings_json(found: Findings, files: list[str], read: dict[str, Any] | None = None) -> str:
    """Write the findings, with what was `read` and the `files` that were written."""
    result = found.whole
    settings = settings_of(result.run)
    fields = {
        "input": read,
        "n_rows": len(result.fold),
        "task": result.run.task,
        "engine": result.engine,
        "score": settings.pop("score"),
        "loss_score": settings.pop("loss_score", None),
        **_by_feature(result),
        "together": result.together and {
            "sets": [{"feature": name, "columns": own} for name, own in result.together.columns.items()],
            **_by_feature(result.together),
        },
        "pairs": found.pairs and _pairs(found.pairs),
        "errors": records(errors.error_table(result)) if result.run.labelled else None,
        "error_patterns": list(found.error_patterns),
        "regions": records(region_table(result, regions_of(result))),
        "why_no_regions": found.why_no_regions,
        "notes": [note.shown() for note in result.notes],
        "settings": settings,
        "files": files,
    }  # fmt: skip
    return json.dumps(fields, indent=2, default=str, allow_nan=False)


def _by_feature(result: Result) -> dict[str, Any]:
    tests = evidence.usual_tests(result)
    caution = evidence.caution(result, tests)
    return {
        "features": records(summary_by(result).reset_index()),
        "significance": None if tests is None else {
            "question": evidence.question(result),
            "caution": caution and str(caution),
            "features": records(tests.reset_index()),
        },
        "directions": None if result.effects is None else _directions(result),
    }  # fmt: skip


def _pairs(pairs: Findings) -> Any:
    table = pairs.summary
    if pairs.tests is not None:
        table = table.join(pairs.tests.drop(columns="mean"))
    return records(table.reset_index(names="pair"))


def _directions(result: Result) -> Any:
    """List each feature's direction and its size, for every output that the effects follow."""
    lines = [
        (name, result.run.outputs[k], one.label, one.shape, one.change, one.start, one.end)
        for name in ranking_of(result).index
        for k, one in by_output(result, result.position(name), result.scored).items()
    ]
    columns = ["feature", "output", "direction", "shape", "change", "from", "to"]
    return records(pd.DataFrame(lines, columns=columns, dtype=object))


def comparison_json(gap: Gap, files: list[str]) -> str:
    (overall,) = records(gap.overall.to_frame().T)
    found = {
        "what": "loss" if gap.of_loss else "prediction",
        "names": list(gap.names.values()),
        "paired": gap.paired,
        "differs": gap.is_clear,
        "broken": list(gap.broken),
        "difference": overall["difference"],
        "interval": [overall["ci_low"], overall["ci_high"]],
        "remainder": records(gap.remainder.to_frame().T)[0]["difference"],
        "loss" if gap.of_loss else "prediction": overall,
        "features": records(gap.table.reset_index()),
        "regions": records(gap_words.winners_table(gap)) if gap.paired else None,
        "rests_on_few_rows": gap.rests_on_few_rows,
        "findings": gap_words.findings(gap),
        "notes": [note.shown() for note in gap_words.notes(gap)],
        "files": files,
    }
    return json.dumps(found, indent=2, default=str, allow_nan=False)


def records(table: pd.DataFrame) -> Any:
    """Give a table's rows. JSON has no NaN or infinity, so both become null."""
    return json.loads(
        table.to_json(orient="records", date_format="iso", double_precision=15, default_handler=str)
    )
