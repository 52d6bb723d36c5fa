"""Which terms a report's glossary explains, judged by what the report shows."""

from cliqueml._answers.comparison import gap_words
from cliqueml._answers.comparison.gap import Gap
from cliqueml._answers.output_scale import OutputScale, effect_scale, prediction_scale
from cliqueml._answers.pairs.pairs import clear_pairs
from cliqueml._answers.summary.loss_words import measure_of
from cliqueml._present.findings import Findings

#: The term that explains each link.
_OF_LINKS = {"log-odds": "log_odds", "softmax score": "softmax", "log": "log"}


def of_findings(found: Findings) -> set[str]:
    result = found.result
    scales = [] if result.effects is None else [effect_scale(result)]
    if found.pairs and (clear_pairs(found.pairs.result) or found.regions):
        scales.append(effect_scale(found.pairs.result))
    verdicts = found.verdicts | (found.pairs.verdicts if found.pairs else {})
    is_biased = any(failure.kind == "biased" for failure in found.failures)
    is_used = {
        "points": measure_of(result.run).in_points
        or (is_biased and prediction_scale(result).in_points),
        "r_squared": result.run.score
        and result.run.score["metric"] == "R²"
        and not result.run.loss_score,
        "log_odds": any(region.only_in_chance for region in found.regions),
        "near_copy": "near-copy" in verdicts.values(),
    }
    return {term for term in is_used if is_used[term]}.union(*map(_of_scale, scales))


def of_comparison(gap: Gap, shows_rows: bool) -> set[str]:
    terms = set() if gap.of_loss else _of_scale(effect_scale(gap.a))
    if gap_words.scale_of(gap).in_points:
        terms.add("points")
    if shows_rows and prediction_scale(gap.a).is_survival_time:
        terms.add("survival_time")
    if gap.of_loss and gap_words.carried_shares(gap).notna().any():
        terms.add("carried_by")
    return terms


def _of_scale(scale: OutputScale) -> set[str]:
    if scale.in_points:
        return {"points"}
    if scale.is_survival_time:
        return {"survival_time"}
    return {_OF_LINKS[scale.link]} if scale.link in _OF_LINKS else set()
