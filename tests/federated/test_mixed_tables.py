"""A category that tells nothing must not decide the clusters."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from fedsc import FedSC


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [3, "auto"])
def test_classes_in_the_numbers_outweigh_categories_drawn_by_chance(seed, count):
    rng, truth = np.random.default_rng(seed), np.arange(600) % 3
    table = pd.DataFrame(rng.normal(4 * np.tile(np.eye(3), 2)[truth]), columns=list("abcdef"))
    table["sex"], table["smoker"] = rng.choice(["f", "m"], 600), rng.choice(["yes", "no"], 600)
    model = FedSC(count, recipe="table", random_state=seed).fit(table, sites=np.arange(600) // 200)
    assert adjusted_rand_score(truth, model.labels_) > 0.9
    assert model.diagnostics_.warnings == ()
