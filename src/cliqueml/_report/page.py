"""Fill in the report's templates. Summaries are plain HTML; only single rows need a script."""

from importlib import resources
from typing import Any

import jinja2
import pandas as pd

from cliqueml._analysis.regions import format_ratio
from cliqueml._method.tasks import SURVIVAL
from cliqueml._report import charts, classes, opening, sections
from cliqueml._report.rows import row_data
from cliqueml._result import evidence, gap_words, pushes, words
from cliqueml._result.errors import find_failures, growth
from cliqueml._result.explanation import Explanation
from cliqueml._result.figures import number
from cliqueml._result.gap import Gap
from cliqueml._result.sizes import measure_of

_RANKED = 200
_HIDDEN_SETTINGS = (
    "score",
    "loss_score",
    "classes",
    "outputs",
    "conditional",
    "grid_digest",
    "times",
)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _fill(template: str, **fields: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(ratio=format_ratio, count="{:,}".format, number=number)
    environment.globals["asset"] = _asset
    return environment.get_template(template).render(**fields)


def render(explanation: Explanation, include_rows: bool) -> str:
    contents = explanation._contents
    settings = contents.settings
    summary = explanation.summary()
    tests = evidence.usual_tests(contents)
    caution = evidence.caution(contents, tests)
    regions = words.by_effect(contents.regions())
    failures = find_failures(contents) if settings["labelled"] else []
    side = classes.picture_side(contents)
    rows = row_data(contents, failures, side) if include_rows else None
    has_curves = contents.task is SURVIVAL and contents.effects is not None
    cards = {
        "pushes": sections.push_cards(contents),
        "regions": sections.region_cards(contents, regions),
        "growth": growth(contents),
        "failures": sections.failure_cards(contents, failures),
        "pairs": sections.pair_section(contents),
        "classes": classes.class_cards(contents, include_rows, side),
    }
    return _fill(
        "report.html",
        **cards,
        target=opening.target_name(contents),
        source=opening.source_sentence(contents),
        findings=opening.findings(contents, tests, cards),
        run=words.run_sentence(contents),
        score=" ".join(words.quality(contents)),
        labelled=settings["labelled"],
        measure=measure_of(settings),
        importance_key=words.importance_key(contents),
        output=None if contents.effects is None else pushes.output_name(contents),
        notes=[words.reworded(note) for note in contents.notes],
        ranking=sections.ranking(contents, summary.head(_RANKED), tests),
        question=None if tests is None else evidence.question(contents),
        caution=caution and words.reworded(caution),
        n_features=len(summary),
        n_rows=len(contents.scored),
        n_regions=len(regions),
        why_no_regions=None if regions else contents.why_no_regions(),
        curves=charts.survival_chart(contents) if has_curves else None,
        picture=side
        and classes.picture(contents.ranking["mean"].reindex(contents.names).to_numpy(), side),
        settings={
            k: v for k, v in settings.items() if v not in (None, []) and k not in _HIDDEN_SETTINGS
        },
        rows=rows,
        firmness=words.firmness(contents),
    )


def _two_bars(gap: Gap, totals: Any) -> list[dict[str, Any]]:
    size = gap_words.scale_of(gap).size
    return charts.bars([(name, size(getattr(totals, run))) for run, name in gap.names.items()])


def render_comparison(gap: Gap) -> str:
    top = gap.leading.head(_RANKED)
    sizes = gap_words.feature_sizes(gap, _RANKED)[:, slice(2, 5) if gap.has_parts else slice(2)]
    regions = gap.regions if gap.paired else pd.DataFrame()
    figures = gap_words.feature_table(gap, _RANKED).to_numpy()
    return _fill(
        "comparison.html",
        target=opening.target_name(gap.a),
        paired=gap.paired,
        of_loss=gap.of_loss,
        has_parts=gap.has_parts,
        names=gap.names,
        heading=gap_words.heading(gap),
        verdict=gap_words.verdict(gap),
        carriers=gap_words.carriers(gap),
        measure=gap_words.measure(gap),
        loss_meaning=gap_words.scale_of(gap).meaning,
        totals=_two_bars(gap, gap.overall),
        feature_title=gap_words.feature_title(gap),
        features=list(zip(top.index, sizes, figures, strict=True)),
        n_features=len(gap.table),
        has_shares=top.share_of_gap.notna().any(),
        scale=charts.Scale(sizes),
        regions=[
            (gap_words.region_sentence(gap, one), one.n_inside, _two_bars(gap, one))
            for one in regions.itertuples()
        ],
        notes=gap_words.notes(gap),
    )
