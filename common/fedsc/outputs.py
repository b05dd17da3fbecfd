"""All that a site keeps of a job."""

from pathlib import Path

from fedsc.federated.values import Labelling, SiteModel
from fedsc.io import Recipe, SavedModel, Table, save_model, write_labels
from fedsc.io.h5ad_labels import is_h5ad, write_labelled_h5ad
from fedsc.report.site_page import site_report
from fedsc.storage.atomic import write_text


def write_site_outputs(
    folder: Path | str,
    stem: str,
    table: Table,
    labelling: Labelling,
    model: SiteModel,
    recipe: Recipe,
    *,
    site: str,
    job: str,
    report: bool = True,
    h5ad: bool = False,
) -> list[Path]:
    """Write `<stem>.labels.csv`, `<stem>.model` and `<stem>.report.html`, and return their paths.

    `table` is what `prepare` gave. If it was read with a truth column, the report scores against it.
    With `h5ad`, a table that came from such a file also gets `<stem>.labelled.h5ad`.
    """
    written = [Path(folder, f"{stem}.labels.csv"), Path(folder, f"{stem}.model")]
    # Whoever sees the labels finds the model too, and neither waits on a report.
    save_model(written[1], SavedModel(model, table.features, recipe, table.scaling))
    write_labels(written[0], table.ids, labelling)
    if h5ad and table.path is not None and is_h5ad(table.path):
        written.append(Path(folder, f"{stem}.labelled.h5ad"))
        write_labelled_h5ad(table.path, written[-1], labelling)
    if report:
        written.append(Path(folder, f"{stem}.report.html"))
        write_text(written[-1], site_report(table, labelling, model.model, recipe, site=site, job=job))
    return written
