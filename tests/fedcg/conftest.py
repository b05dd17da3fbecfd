import numpy as np
import pytest

from fedsc.fedcg.site import site_data
from fedsc.fedcg.spec import TrainingSpec


@pytest.fixture
def extra():
    for name in ("torch", "safetensors"):
        pytest.importorskip(name, reason="needs the fedcg extra")


@pytest.fixture(scope="session")
def shifted():
    """(X, y, sites, domains): 3 domains far apart, mixed unevenly over 6 sites. One reverses the classes."""
    rng = np.random.default_rng(0)
    sites = np.repeat(np.arange(6), 100)
    domains = np.where(rng.random(600) < 0.7, sites % 3, rng.integers(3, size=600))
    X = rng.normal(size=(600, 12))
    y = (X[:, 0] > 0) ^ (domains == 0)
    X[:, 1:] += 4 * rng.normal(size=(3, 11))[domains]
    return X, y.astype(int), sites, domains


@pytest.fixture
def job(extra, shifted):
    """Makes a small spec and its sites."""
    X, y, sites, _ = shifted

    def make(**options):
        defaults = {"n_domains": 3, "rounds": 4, "teacher_period": 2, "width": 16, "sites_per_round": 3}
        spec = TrainingSpec(classes=("0", "1"), n_features=12, **defaults | options)
        return spec, {f"site-{s}": site_data(spec, X[sites == s], y[sites == s]) for s in range(6)}

    return make


@pytest.fixture
def state_at(extra):
    """Runs a job up to the start of a round."""
    from fedsc.fedcg.simulation import run_round
    from fedsc.fedcg.steps import start_state

    def run(number, spec, sites):
        state = start_state(spec)
        while state.round < number:
            state = run_round(state, sites)
        return state

    return run
