"""Showing the people at a site what it would add to a profile's totals."""

from dataclasses import replace
from pathlib import Path

from fedsc.errors import InputError
from fedsc.io import Table
from fedsc.jobs import Profile, Task
from fedsc.profile.cohort import Cohort
from fedsc.profile.steps import simulate
from fedsc.report.profile_page import profile_page
from fedsc.storage.atomic import write_private
from fedsc.words import counted, listed, quoted

_OWN = "These are this site's own figures, with nothing hidden. Keep this page at the site."


def show_profile(kind: Profile, task: Task, table: Table, cohort: Cohort, page: Path) -> str:
    """Write the page, for its owner alone. Gives the text that goes with it."""
    settings = kind.settings
    said = [
        f"It profiles {counted(int((cohort.labels >= 0).sum()), 'row')} in the "
        f"{counted(kind.n_clusters, 'cluster')} of job {kind.source}: {'; '.join(settings.asked())}.",
        f"Two masked sums leave. They can be read only as totals over {', '.join(kind.partners)}.",
        f"The coordinator sees those totals whole. Its export, and each site's copy, hide counts under "
        f"{settings.min_cell}.",
        *(
            f"The levels of {quoted(name)} become known, without their site: {listed(column.levels, 50)}."
            for name, column in zip(settings.columns, cohort.columns, strict=True)
            if column.levels
        ),
        *(["The features' names become known."] if settings.markers else []),
        "One approval covers both sums, while the file stays the same.",
    ]
    lines = [f"  {sentence}" for sentence in said]
    whole = settings.model_copy(update={"min_cell": 1})
    alone = replace(kind.study(task, table.n_features), settings=whole, sites=("this site",))
    try:
        result = simulate(alone, {"this site": cohort}, table.features)
    except InputError as error:
        return "\n".join([*lines, f"This site's rows alone give no profile to show. {error}"])
    result = replace(result, tables=result.tables.model_copy(update={"warnings": (_OWN,)}))
    write_private(page, profile_page(result, "What this site would add").encode())
    return "\n".join([*lines, f"Its own figures: {page}"])
