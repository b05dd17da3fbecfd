"""Release 0.1: its source, what it stored, and the easy study that both releases are run on."""

import csv
import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

COMMIT = "acc0c74"
PACKAGES = ("common", "client", "server", "cli")
FIXTURES = Path(__file__).parent / "fixtures"

FEATURES = [f"gene{number}" for number in range(8)]
#: The terms of each clustering job in the fixtures. Each gives a saved summary another kind of key.
CLUSTERINGS = {
    "plain": (),
    "scaled": ("--features", "features.txt", "--recipe", "standardise"),
    "noised": ("--epsilon", 50),
    "paper": ("--method", "paper-ssc", "--max-local-clusters", 3),
}
TRAINING = ("--classes", "a,b,c", "--rounds", 6, "--domains", 2, "--width", 16)


@contextmanager
def released(processes, source):
    """Processes that start within it run the release in the folder `source`."""
    processes.environment["PYTHONPATH"] = os.pathsep.join(str(source / package) for package in PACKAGES)
    try:
        yield
    finally:
        del processes.environment["PYTHONPATH"]


def column(path, name):
    return [line[name] for line in csv.DictReader(path.read_text().splitlines())]


def agreement(labels_files):
    """The ARI of sites' labels, taken together, so that a class must have one label at all of them."""
    truth = np.concatenate([column(FIXTURES / f"{site}.csv", "kind") for site in labels_files])
    return adjusted_rand_score(truth, np.concatenate([column(p, "label") for p in labels_files.values()]))


def lost(old, new, where=""):
    """What `old` has, and `new` lacks or has changed. Mappings may gain keys, at any depth."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [path for key in old for path in lost(old[key], new.get(key, ...), f"{where}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [path for at, value in enumerate(old) for path in lost(value, new[at], f"{where}/{at}")]
    return [] if old == new else [f"{where}: was {old!r}, is {'gone' if new is ... else repr(new)}"]
