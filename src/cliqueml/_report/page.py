"""Fill in the report's templates. Summaries are plain HTML; only single rows need a script."""

from importlib import resources
from typing import Any

import jinja2

from cliqueml._method.tasks import ANOMALY, SURVIVAL
from cliqueml._report import cautions, charts, classes, comparison, opening, sections
from cliqueml._report.rows import row_data
from cliqueml._result import errors, evidence, pushes, words
from cliqueml._result.contents import Contents
from cliqueml._result.gap import Gap
from cliqueml._result.sizes import measure_of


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


def render(contents: Contents, include_rows: bool) -> str:
    labelled = contents.settings["labelled"]
    tests = evidence.usual_tests(contents)
    caution = list(filter(None, [evidence.caution(contents, tests)]))
    failures = errors.find_failures(contents) if labelled else []
    side = classes.picture_side(contents)
    has_curves = contents.task is SURVIVAL and contents.effects is not None
    cards = {
        "pushes": sections.push_cards(contents, tests),
        "regions": sections.region_cards(contents),
        "unusual": words.unusual_rows(contents) if include_rows else [],
        "growth": errors.growth(contents),
        "failures": sections.failure_cards(contents, failures),
        "pairs": sections.pair_section(contents),
        "classes": classes.class_cards(contents, include_rows, side),
        "confusions": classes.confusions(contents),
    }
    return _fill(
        "report.html",
        **cards,
        target=opening.target_name(contents),
        source=opening.source_sentence(contents),
        findings=opening.findings(contents, tests, cards),
        cautions=cautions.plain(contents.notes),
        doubts=cautions.plain(caution),
        score=" ".join(words.quality(contents)),
        labelled=labelled,
        is_survival=contents.task is SURVIVAL,
        is_anomaly=contents.task is ANOMALY,
        measure=measure_of(contents.settings),
        importance_key=words.importance_key(contents),
        output=None if contents.effects is None else pushes.output_name(contents),
        prediction=None if contents.effects is None else pushes.prediction_name(contents),
        ranking=sections.ranking(contents, sections.leading_names(contents), tests),
        question=None if tests is None else evidence.question(contents),
        n_features=len(contents.names),
        n_rows=len(contents.scored),
        is_revealing=len(contents.weighted_rows) < charts.FEWEST_ROWS,
        n_regions=len(contents.regions()),
        has_few_rows=bool(contents.why_no_regions()),
        curves=charts.survival_chart(contents) if has_curves else None,
        timeline=charts.timeline_chart(contents) if include_rows else None,
        picture=side and classes.overall_picture(contents, side),
        rows=row_data(contents, failures, side) if include_rows else None,
        firmness=words.firmness(contents),
        analyst=sections.for_analyst(contents, caution, failures),
    )


def render_comparison(gap: Gap, include_rows: bool) -> str:
    return _fill("comparison.html", **comparison.fields(gap, include_rows))
