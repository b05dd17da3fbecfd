"""The report of a training job: a page that needs no other file, and the same figures as JSON."""

import base64
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedsc.fedcg.layout import parameter_count
from fedsc.fedcg.state import TrainingState
from fedsc.io.atomic import write_text


def write_report(state: TrainingState, folder: Path) -> None:
    write_text(folder / "report.json", json.dumps(report_fields(state), indent=2) + "\n")
    write_text(folder / "report.html", report_page(state))


def report_fields(state: TrainingState) -> dict[str, Any]:
    """It also describes a job that is still running; `sites` is then empty."""
    return {
        "version": 1,
        "spec": state.spec.model_dump(mode="json"),
        "done": state.done,
        "parameters": parameter_count(state.spec),
        "accuracy": state.accuracy,
        "sites": {
            name: s.model_dump() | {"accuracy": s.accuracy} for name, s in (state.scores or {}).items()
        },
        "rounds": [r.model_dump(mode="json") | {"accuracy": r.accuracy} for r in state.history],
    }


def report_page(state: TrainingState) -> str:
    templates = Environment(
        loader=PackageLoader("fedsc.fedcg", "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["percent"] = lambda share: "not measured" if share is None else f"{share:.1%}"
    return templates.get_template("report.html.jinja").render(report_fields(state), curves=_curves(state))


def _curves(state: TrainingState) -> str:
    """A PNG in base64. It holds no text of the user's."""
    history, count = state.history, 3 if state.spec.has_domains else 2
    if not history:
        return ""
    figure = Figure(figsize=(4 * count, 3), layout="constrained")
    panels = [figure.add_subplot(1, count, place + 1, xlabel="Round") for place in range(count)]
    rounds = [record.round for record in history]
    panels[0].plot(rounds, [record.loss for record in history], ".-")
    panels[0].set(title="Training loss", ylim=(0, None))
    panels[1].plot(rounds, 100 * np.array([record.accuracy for record in history], float), ".-")
    panels[1].set(title="Held-out accuracy at the round's sites (%)", ylim=(0, 100))
    if state.spec.has_domains:
        panels[2].stackplot(rounds, np.transpose([record.domain_shares for record in history]))
        panels[2].set(title="Share of the round's rows in each domain", ylim=(0, 1))
    for panel in panels:
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return base64.b64encode(image.getvalue()).decode()
