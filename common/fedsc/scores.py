"""Known classes, and agreement with them. Clustering never looks at them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsc.arrays import Ints

_UNKNOWN = ("", "nan", "NaN", "NA", "N/A", "None", "?")


@dataclass(frozen=True)
class Scores:
    #: Under the best one-to-one matching of clusters to classes. A row with no cluster counts as wrong.
    accuracy: float
    nmi: float
    ari: float
    #: The rows whose class is known.
    n_rows: int

    def __str__(self) -> str:
        return f"Against the truth: accuracy {self.accuracy:.1%}, NMI {self.nmi:.3f}, ARI {self.ari:.3f}."


def class_name(label: Any) -> str:
    """A label as text, so that 3, 3.0 and "3" in different files are one class. A missing one is empty."""
    if isinstance(label, float | np.floating):
        return "" if np.isnan(label) else str(label).removesuffix(".0")
    if isinstance(label, bytes):
        return label.decode(errors="replace").strip()
    return "" if label is None else str(label).strip()


def known_classes(truth: NDArray[Any]) -> NDArray[np.str_]:
    """The classes to score against. Unknown ones, however they are spelled, are empty."""
    distinct, places = np.unique(np.asarray(truth).astype(str), return_inverse=True)
    names = map(class_name, distinct.tolist())
    return np.array(["" if name in _UNKNOWN else name.removesuffix(".0") for name in names])[places]


def score(truth: NDArray[Any], labels: Ints) -> Scores | None:
    """None if no row's class is known."""
    from scipy.optimize import linear_sum_assignment
    from sklearn import metrics

    names = known_classes(truth)
    classes, labels = np.unique(names[names != ""], return_inverse=True)[1], labels[names != ""]
    if not len(classes):
        return None
    table = np.zeros((classes.max() + 1, labels.max() + 1))
    np.add.at(table, (classes[labels >= 0], labels[labels >= 0]), 1)
    return Scores(
        accuracy=float(table[linear_sum_assignment(table, maximize=True)].sum() / len(classes)),
        nmi=float(metrics.normalized_mutual_info_score(classes, labels)),
        ari=float(metrics.adjusted_rand_score(classes, labels)),
        n_rows=len(classes),
    )
