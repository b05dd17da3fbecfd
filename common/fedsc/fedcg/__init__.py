"""FedCG: federated training that finds and uses hidden domains (Caldarola et al., CVPR Workshops 2021).

Only `network` and `local` import torch, so a coordinator never loads it.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedsc.fedcg.estimator import FedCGClassifier

__all__ = ["FedCGClassifier"]


def __getattr__(name: str) -> Any:
    # The estimator loads scikit-learn, which most commands never need.
    if name == "FedCGClassifier":
        from fedsc.fedcg.estimator import FedCGClassifier

        return FedCGClassifier
    raise AttributeError(f"module 'fedsc.fedcg' has no attribute {name!r}")
