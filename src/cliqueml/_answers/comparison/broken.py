"""The columns of a second run whose values are clearly unlike the first's, and why."""

import re
from collections.abc import Hashable

import numpy as np

from cliqueml._answers.formatting import number, value_text
from cliqueml._result.result import Result
from cliqueml._stats.faults import Fault, find_fault

_CALENDAR = re.compile(
    r"(?<![a-z])(year|yr|quarter|season|month|mnth|week|weekday|day|date|holiday)(?![a-z])", re.I
)
_MOST_PERIODS = 53
_KINDS = {"number": "numbers", "date": "dates", "level": "text"}


def broken_columns(old: Result, new: Result) -> dict[Hashable, str]:
    """Give a sentence for each such column that the model takes."""
    found = {}
    for name in filter(new.table.has, old.rule_names):
        before, after = (one.column(name, np.arange(len(one.fold))) for one in (old, new))
        own_name = next((own for own, text in old.labels.items() if text == name), str(name))
        # "total_day_minutes" counts no days, as its many values show.
        is_calendar = bool(_CALENDAR.search(own_name)) and before.codes().max() <= _MOST_PERIODS
        if fault := find_fault(before, after, is_calendar):
            found[name] = f"{name} {_clause(fault, after.kind == 'level')}."
    return found


def _clause(fault: Fault, is_level: bool) -> str:
    match fault.kind:
        case "missing":
            return f"is missing in {fault.size:.0%} of the rows"
        case "type":
            return f"now holds {_KINDS[str(fault.value)]}"
        case "stuck":
            return f"is stuck at {value_text(fault.value, is_level)}"
        case "levels":
            example = value_text(fault.value, is_level)
            return f"has new levels, such as {example}, in {fault.size:.0%} of the rows"
    return f"is about {number(fault.size, 2)} times its earlier size, as after a change of unit"
