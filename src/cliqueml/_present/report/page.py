"""Fill in the report's templates. Summaries are plain HTML; only single rows need a script."""

from dataclasses import replace
from importlib import resources
from typing import Any

import jinja2

from cliqueml._answers.comparison.gap import Gap
from cliqueml._answers.output_scale import effect_scale, prediction_scale
from cliqueml._answers.significance import evidence
from cliqueml._answers.summary import words
from cliqueml._answers.summary.loss_words import measure_of
from cliqueml._present.findings import findings
from cliqueml._present.report import cautions, charts, classes, comparison, opening, sections, terms
from cliqueml._present.report.rows import row_data
from cliqueml._question.tasks import ANOMALY, SURVIVAL
from cliqueml._result.result import Result


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _fill(template: str, **fields: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(count="{:,}".format)
    environment.globals["asset"] = _asset
    return environment.get_template(template).render(**fields)


def render(whole: Result, include_rows: bool) -> str:
    side = classes.picture_side(whole)
    # Neighbouring pixels are often tied, but a picture needs each of them.
    found = findings(replace(whole, of_sets=None) if side else whole)
    result = found.result
    has_effects = result.effects is not None
    cards = {
        "pushes": sections.push_cards(found),
        "regions": sections.region_cards(found),
        "unusual": found.unusual_rows if include_rows else [],
        "failures": sections.failure_cards(found),
        "pairs": found.pairs and sections.pair_section(found.pairs),
        "classes": classes.class_cards(result, include_rows, side),
        "confusions": classes.confusions(result),
    }
    return _fill(
        "report.html",
        **cards,
        found=found,
        target=opening.target_name(result),
        source=opening.source_sentence(found),
        questions=opening.questions(found, cards),
        cautions=cautions.plain(result.notes),
        doubts=cautions.plain([found.caution] if found.caution else []),
        labelled=result.run.labelled,
        is_survival=result.task is SURVIVAL,
        is_anomaly=result.task is ANOMALY,
        measure=measure_of(result.run),
        importance_key=words.importance_key(result),
        output=effect_scale(result).name() if has_effects else None,
        prediction=prediction_scale(result).name() if has_effects else None,
        ranking=sections.ranking(found, sections.leading_names(result)),
        question=None if found.tests is None else evidence.question(result),
        n_features=len(result.names),
        n_rows=len(result.scored),
        is_revealing=len(result.weighted_rows) < charts.FEWEST_ROWS,
        curves=charts.survival_chart(result) if has_effects and result.task is SURVIVAL else None,
        timeline=charts.timeline_chart(result) if include_rows else None,
        picture=side and classes.overall_picture(result, side),
        rows=row_data(result, found.failures, side) if include_rows else None,
        terms=terms.of_findings(found),
        analyst=sections.for_analyst(found),
    )


def render_comparison(gap: Gap, include_rows: bool) -> str:
    return _fill("comparison.html", **comparison.fields(gap, include_rows))
