"""The scikit-learn estimators. They run the very steps that agents and the coordinator run."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.simulation import simulate
from fedsc.federated.steps import predict
from fedsc.federated.values import Ints, SiteModel
from fedsc.subspace.arrays import members


class FedSC(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Federated subspace clustering in one round, simulated on one machine."""

    def __init__(
        self,
        n_clusters: int | str = "auto",
        method: str = "default",
        max_local_clusters: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.max_local_clusters = max_local_clusters
        self.random_state = random_state

    def fit(self, X: Any, y: None = None, *, sites: Any = None) -> Self:
        X = validate_data(self, X, accept_sparse="csr", ensure_all_finite=False)
        names, site = np.unique(np.zeros(X.shape[0], int) if sites is None else sites, return_inverse=True)
        places = dict(zip(map(str, names), members(site), strict=True))
        seed = self.random_state
        if not isinstance(seed, int):
            seed = int(check_random_state(seed).randint(2**31))
        count = None if isinstance(self.n_clusters, str) else self.n_clusters
        run = simulate(
            {name: X[own] for name, own in places.items()},
            LocalSettings(method=self.method, max_local_clusters=self.max_local_clusters),
            CentralSettings(method=self.method, n_clusters=count, seed=seed),
        )
        self.labels_ = np.empty(X.shape[0], np.int32)
        for name, own in places.items():
            self.labels_[own] = run.sites[name].labelling.labels
        self.n_clusters_ = run.result.n_clusters
        self._model = SiteModel(run.result.model)
        return self

    def predict(self, X: Any) -> Ints:
        check_is_fitted(self)
        return predict(validate_data(self, X, accept_sparse="csr", reset=False), self._model).labels


class SparseSubspaceClustering(FedSC):
    """Sparse subspace clustering on one machine."""
