"""Federated subspace clustering in one round."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedsc.estimators import FedSC, SparseSubspaceClustering
    from fedsc.profiling import profile_clusters

__all__ = ["FedSC", "SparseSubspaceClustering", "profile_clusters"]


def __getattr__(name: str) -> Any:
    # The estimators load numba and scikit-learn, which most commands never need.
    if name == "profile_clusters":
        from fedsc.profiling import profile_clusters

        return profile_clusters
    if name in __all__:
        from fedsc import estimators

        return getattr(estimators, name)
    raise AttributeError(f"module 'fedsc' has no attribute {name!r}")
