"""A profile's report, for the operator and for each site."""

from collections.abc import Iterator

from fedsc.profile.markers import Markers
from fedsc.profile.results import ProfileResult, cell
from fedsc.report import profile_text as text
from fedsc.report.pages import render
from fedsc.report.profile_figures import dot_figure, survival_figure

_MARKERS = 8


def pictures(result: ProfileResult) -> dict[str, bytes]:
    found = {"survival": survival_figure(result.tables)} if result.tables.survival else {}
    return found | ({"markers": dot_figure(result.tables, result.markers)} if result.markers else {})


def profile_page(result: ProfileResult, job: str, drawn: dict[str, bytes] | None = None) -> str:
    """`drawn` are the result's `pictures`, if they are at hand."""
    tables, labels = result.tables, range(len(result.tables.sizes))
    known = [size for size in tables.sizes if isinstance(size, int)]
    return render(
        "profile.html",
        job=job,
        tables=tables,
        titles=[tables.title(label) for label in labels],
        n_rows=f"{sum(known):,}" if len(known) == len(labels) else None,
        table_one=list(text.table_one(tables)),
        outcome=list(text.outcome_rows(tables)),
        test=text.outcome_test(tables),
        at_risk=text.risk_table(tables),
        markers=[list(_marker_lines(result.markers, label)) for label in labels] if result.markers else [],
        pictures=pictures(result) if drawn is None else drawn,
        methods=text.methods_paragraph(tables),
        text=text,
    )


def _marker_lines(markers: Markers, label: int) -> Iterator[tuple[str, ...]]:
    for place in markers.first(label, _MARKERS):
        at = label, place
        yield (
            markers.features[place],
            text.percent(cell(markers.share_in[at], markers.hidden_in[at])),
            text.percent(cell(markers.share_out[at], markers.hidden_out[at])),
            text.number(cell(markers.log2_fold_change[at]), 1),
            text.p_value(cell(markers.p_adjusted[at])),
        )
