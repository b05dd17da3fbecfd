"""Compare FedCG with FedAvg, and print the tables of docs/fedcg.md.

    python -m benchmarks.fedcg.compare DATA_FOLDER

The folder holds mnist.npz, femnist.npz, har.npz and office_caltech10.npz. Each has the arrays `X` and
`y`; images also have `shape`, and all but MNIST have `site`.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from benchmarks import tables
from benchmarks.fedcg.federations import FILES, Federation, build
from fedsc.fedcg import FedCGClassifier
from fedsc.fedcg.layout import parameter_count
from fedsc.fedcg.spec import TrainingSpec

# Line of the table: the options that differ from the defaults.
LINES: dict[str, dict[str, Any]] = {
    "fedavg": {"method": "fedavg"},
    "fedavg-wide": {"method": "fedavg-wide"},
    "fedcg-paper": {"method": "fedcg-paper"},
    "fedcg-no-graph": {"method": "fedcg-no-graph"},
    "fedcg": {},
    "fedcg,start=random": {"start": "random"},
    "fedcg,start=fedsc": {"start": "fedsc"},
}
_EVERYWHERE = list(LINES)[:5]
_ONLY_ON = {"mnist": ["fedcg,start=random", "fedcg,start=fedsc"]}
_DIGITS = {"Parameters": 0, "CPU s": 0, "NMI": 2}


def measure(data: Federation, options: dict[str, Any], rounds: int, seed: int) -> dict[str, float]:
    model = FedCGClassifier(
        rounds=rounds, image_shape=data.image_shape, random_state=seed, holdout=0.2, **options
    )
    seen, start = ~data.unseen, time.process_time()
    model.fit(data.X[seen], data.y[seen], sites=data.sites[seen])
    seconds = time.process_time() - start
    scores = model.site_scores_.values() if model.site_scores_ else []
    X, y, sites = data.X[data.unseen], data.y[data.unseen], data.sites[data.unseen]
    spec = TrainingSpec(
        classes=tuple(map(str, model.classes_)),
        n_features=X.shape[1],
        image_shape=data.image_shape,
        **options,
    )
    figures = {
        "Parameters": parameter_count(spec),
        "Seen sites": 100 * sum(s.correct for s in scores) / sum(s.held_out for s in scores),
        "Unseen sites": 100 * model.score(X, y),
    }
    if spec.has_domains:
        figures["Unseen, with `sites`"] = 100 * np.mean(model.predict(X, sites) == y)
    if data.new_style is not None:
        figures["Fifth style"] = 100 * model.score(*data.new_style)
    if data.styles is not None and spec.has_domains:
        figures["NMI"] = normalized_mutual_info_score(data.styles[data.unseen], model.predict_domain(X))
    return figures | {"CPU s": seconds}


def show(title: str, runs: dict[str, list[dict[str, float]]]) -> None:
    columns = list(max((figures[0] for figures in runs.values()), key=len))
    tables.heading(title, "Method", *columns)
    for line, figures in runs.items():
        tables.line(f"`{line}`", *(_cell(figures, name) for name in columns))


def _cell(runs: list[dict[str, float]], name: str) -> str:
    values, digits = [run[name] for run in runs if name in run], _DIGITS.get(name, 1)
    if not values:
        return ""
    spread = f" ± {np.std(values, ddof=1):.{digits}f}" if digits and len(values) > 1 else ""
    return f"{np.mean(values):,.{digits}f}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--lines", nargs="+", choices=LINES, metavar="LINE", help=" ".join(LINES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--rounds", type=int, default=60)
    arguments = parser.parse_args()
    needed = sorted({FILES[name] for name in arguments.data})
    if absent := [file for file in needed if not (arguments.folder / file).exists()]:
        parser.error(f"{arguments.folder} lacks {', '.join(absent)}. Add them, or choose others with --data.")
    FedCGClassifier(rounds=1).fit(np.eye(10), np.arange(10) % 2)  # loads torch outside the timings
    for name in arguments.data:
        runs: dict[str, list[dict[str, float]]] = {}
        for seed in arguments.seeds:
            data = build(name, arguments.folder, seed)
            for line in arguments.lines or _EVERYWHERE + _ONLY_ON.get(name, []):
                figures = measure(data, LINES[line], arguments.rounds, seed)
                runs.setdefault(line, []).append(figures)
                told = "; ".join(f"{column} {value:.6g}" for column, value in figures.items())
                print(f"{name} {line} seed {seed}: {told}", file=sys.stderr)
        show(name, runs)


if __name__ == "__main__":
    main()
