"""The scikit-learn estimator. It runs the very steps that agents and the coordinator run."""

from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fedsc.arrays import Floats, Ints, rows_by_site
from fedsc.errors import InputError
from fedsc.fedcg.messages import MIN_ROWS
from fedsc.fedcg.model import Prediction, TrainedModel, predict, save_model
from fedsc.fedcg.site import SiteData, check_rows, class_names
from fedsc.fedcg.spec import TrainingSpec


class FedCGClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Federated training that finds and uses hidden domains, simulated on one machine.

    `method` is "fedcg", "fedcg-no-graph", "fedcg-paper", "fedavg" or "fedavg-wide" (as many parameters
    as "fedcg"). `image_shape` chooses a CNN in place of an MLP. `n_domains="auto"` starts from Fed-SC
    and lets it choose. The other options are the fields of `TrainingSpec`.

    After `fit`: `classes_`, `n_domains_`, `history_` (a record for each round) and `site_scores_`
    (on the share of each site's rows that `holdout` keeps back).
    """

    def __init__(
        self,
        method: str = "fedcg",
        n_domains: int | str = 4,
        rounds: int = 100,
        image_shape: tuple[int, ...] | None = None,
        random_state: Any = None,
        *,
        start: str | None = None,
        width: int = 96,
        sites_per_round: int = 5,
        local_steps: int = 10,
        batch_size: int = 32,
        learning_rate: float = 0.2,
        teacher_period: int = 5,
        holdout: float = 0.0,
    ) -> None:
        self.method = method
        self.n_domains = n_domains
        self.rounds = rounds
        self.image_shape = image_shape
        self.random_state = random_state
        self.start = start
        self.width = width
        self.sites_per_round = sites_per_round
        self.local_steps = local_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.teacher_period = teacher_period
        self.holdout = holdout

    def fit(self, X: Any, y: Any, sites: Any = None) -> Self:
        """X is rows x features, dense or sparse. `sites` names each row's site; None means one site."""
        from fedsc.fedcg.simulation import simulate

        X, y = validate_data(self, X, y, accept_sparse="csr", ensure_min_samples=MIN_ROWS)
        check_classification_targets(y)
        classes, places = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("y has only one class. Give rows of at least two.")
        spec = self._spec(classes)
        check_rows(spec, X, "X")
        data = {name: SiteData(X[own], places[own]) for name, own in _members(sites, len(y)).items()}

        state = simulate(spec, data, choose_domains=self.n_domains == "auto")
        self.classes_ = classes
        self.n_domains_ = state.spec.n_domains if spec.has_domains else 1
        self.history_ = state.history
        self.site_scores_ = state.scores
        self._model = TrainedModel(state.spec, state.weights)
        return self

    def predict(self, X: Any, sites: Any = None) -> Any:
        """With `sites`, seen in training or not, each site's mix of domains informs its rows' domains."""
        places = self.predict_proba(X, sites).argmax(axis=1)
        return self.classes_[places]

    def predict_proba(self, X: Any, sites: Any = None) -> Floats:
        return self._prediction(X, sites).classes

    def predict_domain(self, X: Any, sites: Any = None) -> Ints:
        """Each row's likeliest domain. FedAvg has only domain 0."""
        domains: Ints = self._prediction(X, sites).domains.argmax(axis=1)
        return domains

    def save(self, path: Path | str) -> None:
        """Write the model as safetensors, for `fedsc predict`."""
        check_is_fitted(self, "classes_")
        save_model(Path(path), self._model)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _prediction(self, X: Any, sites: Any) -> Prediction:
        check_is_fitted(self, "classes_")
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        if sites is None:
            return predict(self._model, X, source="X")
        found = Prediction(
            np.empty((X.shape[0], len(self.classes_))), np.empty((X.shape[0], self.n_domains_))
        )
        for name, own in _members(sites, X.shape[0]).items():
            part = predict(self._model, X[own], one_site=True, source=f"Site {name}")
            found.classes[own], found.domains[own] = part.classes, part.domains
        return found

    def _spec(self, classes: Any) -> TrainingSpec:
        options = self.get_params()
        seed = options.pop("random_state")
        if self.n_domains == "auto":
            del options["n_domains"]
        options["start"] = self.start or ("fedsc" if self.n_domains == "auto" else "sites")
        names = getattr(self, "feature_names_in_", None)
        return TrainingSpec.checked(
            classes=class_names(classes, "The list of classes"),
            n_features=self.n_features_in_,
            features=None if names is None else tuple(names),
            seed=int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)),
            **options,
        )


def _members(sites: Any, count: int) -> dict[str, Ints]:
    return rows_by_site(None if sites is None else np.asarray(sites).astype(str), count)
