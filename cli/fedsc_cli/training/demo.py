"""`fedsc demo --fedcg`: scikit-learn's handwritten digits, in four hidden styles at twelve sites."""

from pathlib import Path

import numpy as np
import typer

from fedsc.fedcg.model import TrainedModel, predict
from fedsc.fedcg.site import site_data
from fedsc.fedcg.spec import TrainingSpec
from fedsc_cli.training.running import MODEL, run_job

_SITES = 12
_SIDE = 24


def run_demo(out: Path, *, rounds: int = 100) -> None:
    """Train FedAvg and FedCG, and write their models and reports, and the sites' files, under `out`."""
    from scipy.ndimage import zoom
    from sklearn.datasets import load_digits
    from sklearn.metrics import normalized_mutual_info_score

    from fedsc.fedcg.styles import STYLES, deal_styles
    from fedsc.io.atomic import replacing

    rng, digits = np.random.default_rng(0), load_digits()
    order = rng.permutation(len(digits.target))
    images, labels = zoom(digits.images[order] / 16, (1, _SIDE / 8, _SIDE / 8), order=1), digits.target[order]
    rows, site_of_row, styles = deal_styles(images, _SITES, rng)
    typer.echo(f"{len(rows):,} digits (UCI; Alpaydin and Kaynak) are dealt to {_SITES} sites.")
    typer.echo(f"Each site has its own mix of styles ({', '.join(STYLES)}), which training is not told.")

    spec = TrainingSpec(
        classes=tuple("0123456789"), n_features=_SIDE**2, image_shape=(_SIDE, _SIDE), rounds=rounds
    )
    sites = {}
    for index in range(_SITES):
        name, own = f"site-{index + 1:02}", site_of_row == index
        sites[name] = site_data(spec, rows[own], labels[own])
        with replacing(out / "data" / f"{name}.npz") as draft, draft.open("wb") as file:
            np.savez_compressed(file, X=rows[own], y=labels[own], shape=[_SIDE, _SIDE])

    for method in ("fedavg", "fedcg"):
        state = run_job(spec.model_copy(update={"method": method}), sites, out / method)
        typer.echo(f"{method}: {state.accuracy:.1%} of held-out rows are right.")

    domains = predict(TrainedModel(state.spec, state.weights), rows).domains.argmax(axis=1)
    typer.echo(
        f"Rows of each style in FedCG's domains (NMI {normalized_mutual_info_score(styles, domains):.2f}):"
    )
    for index, style in enumerate(STYLES):
        counts = np.bincount(domains[styles == index], minlength=spec.n_domains)
        typer.echo(f"  {style:<9}" + "".join(f"{count:>6}" for count in counts))
    typer.echo(f"The model is {out / 'fedcg' / MODEL}. Open {out / 'fedcg' / 'report.html'}.")
