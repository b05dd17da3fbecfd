import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.utils.estimator_checks import check_estimator

from fedsc import FedSC
from fedsc.errors import InputError
from fedsc.fedcg import FedCGClassifier
from fedsc.fedcg.model import load_model, predict
from fedsc.fedcg.spec import MAX_DOMAINS
from fedsc.fedcg.styles import deal_styles

pytestmark = pytest.mark.usefixtures("extra")


def small(**options):
    return FedCGClassifier(**{"n_domains": 3, "rounds": 10, "width": 16, "random_state": 0} | options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_follows_scikit_learn():
    check_estimator(small(rounds=3, n_domains=2))


@pytest.mark.parametrize("method", ["fedcg", "fedcg-no-graph", "fedcg-paper", "fedavg", "fedavg-wide"])
def test_every_method_serves_an_unseen_site(shifted, method):
    X, y, sites, domains = shifted
    seen, names = sites < 5, np.array(["no", "yes"])[y]
    model = small(method=method, rounds=25).fit(X[seen], names[seen], sites=sites[seen])
    assert model.score(X[~seen], names[~seen]) > 0.85
    if method.startswith("fedcg"):
        assert nmi(domains, model.predict_domain(X)) > 0.95
    else:
        assert not model.predict_domain(X).any()


def test_fed_sc_starts_the_teacher_and_counts_the_domains():
    rng = np.random.default_rng(0)
    sites = np.repeat(np.arange(12), 60)
    domains = (sites + rng.integers(2, size=720)) % 3
    bases = rng.normal(size=(3, 3, 40))
    X = np.einsum("nk,nkf->nf", rng.normal([4, 0, 0], 1, (720, 3)), bases[domains])
    model = small(start="fedsc", rounds=2).fit(X, X[:, 0] > 0, sites=sites)
    assert nmi(domains, model.predict_domain(X)) > 0.9
    chosen = small(n_domains="auto", rounds=1).fit(X, X[:, 0] > 0, sites=sites).n_domains_
    assert chosen == min(FedSC(random_state=0).fit(X, sites=sites).n_clusters_, MAX_DOMAINS)


def test_hidden_styles_of_mnist_are_found(shared):
    data = np.load(shared / "data" / "mnist.npz")
    X, sites, styles = deal_styles(data["X"][:6000].reshape(-1, 28, 28) / 255, 30, np.random.default_rng(0))
    model = small(n_domains=4, image_shape=(28, 28), rounds=6).fit(X, data["y"][:6000], sites=sites)
    assert nmi(styles, model.predict_domain(X)) > 0.8


def test_a_sites_mix_settles_its_doubtful_rows(shifted):
    X, y, sites, domains = shifted
    model = small(rounds=1, start="random").fit(X, y, sites=sites)
    alone, together = model.predict_domain(X), model.predict_domain(X, sites=domains)
    assert nmi(domains, together) > nmi(domains, alone)


def test_sparse_rows_and_other_units_give_the_same_model(shifted):
    X, y, sites, _ = shifted
    expected = small(rounds=2).fit(X, y, sites=sites).predict_proba(X)
    for rows in (sparse.csr_array(X), X * 2.0**200, X * 2.0 ** np.arange(-60, 60, 10)):
        found = small(rounds=2).fit(rows, y, sites=sites).predict_proba(rows)
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("n_domains", [1, 4, 32])
@pytest.mark.parametrize("rows", [np.ones((40, 3)), np.eye(6), np.eye(2).repeat(40, axis=0)])
def test_degenerate_rows_give_finite_probabilities(rows, n_domains):
    model = small(n_domains=n_domains, rounds=16).fit(rows, np.arange(len(rows)) % 2)
    assert np.isfinite(model.predict_proba(rows)).all()


def test_a_saved_model_predicts_the_same(shifted, tmp_path):
    X, y, sites, _ = shifted
    model = small(rounds=2).fit(X, y, sites=sites)
    model.save(tmp_path / "m.safetensors")
    np.testing.assert_array_equal(
        predict(load_model(tmp_path / "m.safetensors"), X).classes, model.predict_proba(X)
    )


@pytest.mark.parametrize(
    ("options", "sites", "message"),
    [
        ({"method": "sgd"}, None, "method cannot be 'sgd'.*'fedavg'"),
        ({"rounds": 0}, None, "rounds cannot be 0"),
        ({"image_shape": (28, 28)}, None, "784 values, and a row has 12"),
        ({"n_domains": "auto", "start": "sites"}, None, "Only the start 'fedsc'"),
        ({}, [1, 2], "Give one site for each row"),
        ({}, np.arange(600), "No site has 5 rows"),
    ],
)
def test_bad_input(shifted, options, sites, message):
    with pytest.raises(InputError, match=message):
        small(**options).fit(*shifted[:2], sites=sites)
