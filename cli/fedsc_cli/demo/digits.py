"""The demo's data: scikit-learn's digits, dealt so that each site has only some of the classes."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

from fedsc.arrays import Ints
from fedsc.errors import InputError
from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.simulation import simulate
from fedsc.io.labels import write_csv
from fedsc.scores import Scores, score
from fedsc_cli.columns import columns

SITES = tuple(f"site-{number}" for number in range(1, 6))
N_CLASSES = 10
IMAGE_SHAPE = (8, 8)
CLASSES_A_SITE = 6
_ID = "digit-"


@cache
def _digits() -> Any:
    return load_digits()


@cache
def members(site: str) -> Ints:
    """Site i has the classes from 2i on, and shares each evenly with the other sites that have it."""
    truth, mine = _digits().target, []
    for digit in range(N_CLASSES):
        holders = [name for i, name in enumerate(SITES) if (digit - 2 * i) % N_CLASSES < CLASSES_A_SITE]
        if site in holders:
            mine.append(np.flatnonzero(truth == digit)[holders.index(site) :: len(holders)])
    return np.sort(np.concatenate(mine))


def write_site(site: str, path: Path) -> None:
    rows = ([f"{_ID}{index}", *_digits().data[index].astype(int)] for index in members(site))
    write_csv(path, ["id", *_digits().feature_names], rows)


def compile_kernels() -> None:
    """Fill the cache from one process, or on a first run all the agents would compile side by side."""
    simulate({site: _digits().data[members(site)] for site in SITES[:2]}, LocalSettings(), CentralSettings())


def scores_of(files: Sequence[Path]) -> Scores | None:
    found = np.concatenate([_read_labels(path) for path in files])
    return score(_digits().target[found[:, 0]], found[:, 1])


def scoreboard(files: Sequence[Path]) -> str:
    ours = scores_of(files)
    baseline = simulate(
        {site: _digits().data[members(site)] for site in SITES},
        LocalSettings(method="kfed", max_local_clusters=CLASSES_A_SITE),
        CentralSettings(method="kfed", n_clusters=N_CLASSES),
    )
    truth = np.concatenate([_digits().target[members(site)] for site in SITES])
    theirs = score(truth, np.concatenate([baseline.sites[site].labelling.labels for site in SITES]))
    methods = {"fedsc, over the network": ours, "k-FED, told each site's number of classes": theirs}
    rows = ((name, f"{found.accuracy:.1%}", f"{found.nmi:.3f}") for name, found in methods.items() if found)
    return columns(("METHOD", "ACCURACY", "NMI"), rows)


def _read_labels(path: Path) -> Ints:
    """Each row's place among the digits, and its label."""
    try:
        with path.open(encoding="utf-8", newline="") as file:
            pairs = [(int(line["id"].removeprefix(_ID)), int(line["label"])) for line in csv.DictReader(file)]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Has the job finished?") from None
    except (KeyError, TypeError, ValueError, csv.Error):
        pairs = []
    if not pairs or not all(0 <= index < len(_digits().target) for index, _ in pairs):
        raise InputError(f"{path} does not hold labels of the demo's digits. Pass a site's JOB.labels.csv.")
    return np.array(pairs)
