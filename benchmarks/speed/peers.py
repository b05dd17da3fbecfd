"""fedsc beside the usual ways to do the same job."""

import numpy as np
from sklearn.cluster import SpectralClustering, spectral_clustering
from sklearn.preprocessing import normalize

from benchmarks import tables
from benchmarks.federations import REAL, SYNTHETIC, accuracy, dealt
from benchmarks.speed.timing import apart, timed
from fedsc import FedSC
from fedsc.resources import parallel_map

_SAMPLED_SITES = 20


def paper_method(folder):
    columns = (
        "fedsc, whole (s)",
        "SPAMS, lassos (s)",
        "SPAMS, local step (s)",
        "Times faster",
        "Bare products (s)",
    )
    tables.heading(
        "paper-ssc beside SPAMS", "Case", *columns, "Times the products", "Peak (MB)", "SPAMS peak (MB)"
    )
    for name in ("synthetic-400", "coil100-paper") if folder else ("synthetic-400",):
        (ours, products), peak = apart(_paper_ssc, folder, name)
        (lassos, cuts), their_peak = apart(_spams, folder, name)
        times = (
            f"{ours:.2f}",
            lassos,
            lassos + cuts,
            (lassos + cuts) / ours,
            f"{products:.3f}",
            ours / products,
        )
        tables.line(name, *times, round(peak), round(their_peak))


def _case(folder, name):
    return (REAL | SYNTHETIC)[name](folder, np.random.default_rng(0))


def _paper_ssc(folder, name):
    case = _case(folder, name)
    model = FedSC(case.classes, "paper-ssc", case.hint, 0)
    seconds = timed(lambda: model.fit(case.rows, sites=case.sites), 6)[1]
    # The method cannot do without one Gram matrix at each site, and one at the coordinator.
    parts = np.split(case.rows, np.flatnonzero(np.diff(case.sites)) + 1)
    parts.append(case.rows[: len(parts) * case.hint])
    return seconds, timed(lambda: parallel_map(lambda part: len(part @ part.T), parts), 5)[1]


def _spams(folder, name):
    """Seconds for the lassos and for the spectral cuts, scaled up from a sample of sites."""
    import spams
    from threadpoolctl import threadpool_limits

    case = _case(folder, name)
    sites = [normalize(case.rows[case.sites == site]) for site in range(_SAMPLED_SITES)]

    def affinity(rows, threads):
        atoms, largest = np.asfortranarray(rows.T).copy("F"), np.abs(rows @ rows.T)
        np.fill_diagonal(largest, 0)
        codes = np.zeros(largest.shape)
        for i, penalty in enumerate(largest.max(axis=1) / 50):
            atoms[:, i] = 0  # bars the row from its own code, with no copy of the others
            code = spams.lasso(rows[i : i + 1].T, atoms, lambda1=float(penalty), numThreads=threads)
            codes[i, code.indices], atoms[:, i] = np.abs(code.data), rows[i]
        return codes + codes.T

    lassos, cuts = [], []
    for threads in (1, 2):
        with threadpool_limits(threads):
            graphs, seconds = timed(lambda n=threads: [affinity(rows, n) for rows in sites], 2)
            lassos.append(seconds)
            cuts.append(
                timed(lambda all=graphs: [spectral_clustering(g, n_clusters=case.hint) for g in all], 2)[1]
            )
    scale = len(case.rows) / sum(map(len, sites))
    return min(lassos) * scale, min(cuts) * scale


def all_of_mnist(folder):
    tables.heading("All of MNIST", "Method", "Seconds", "Accuracy", "Peak (MB)")
    (ours, right), peak = apart(_federated_mnist, folder)
    tables.line("default, 10 sites one after the other", ours, right, round(peak))
    (theirs, right), peak = apart(_pooled_mnist, folder)
    tables.line("SpectralClustering, pooled", theirs, right, round(peak))
    tables.line("times faster", theirs / ours, "", "")


def _mnist(folder):
    return dealt(folder, np.random.default_rng(0), name="mnist", sites=10, span=(4, 6), each=70_000)


def _federated_mnist(folder):
    from fedsc.federated.settings import CentralSettings, LocalSettings
    from fedsc.federated.steps import cluster, relabel, site_rng, summarise

    case = _mnist(folder)
    sites = {str(site): case.rows[case.sites == site] for site in range(10)}

    def run():
        local = {name: summarise(rows, LocalSettings(), site_rng(0, name)) for name, rows in sites.items()}
        result = cluster({name: own.summary for name, own in local.items()}, CentralSettings(n_clusters=10))
        return [relabel(sites[name], local[name], result.assignment_for(name))[0].labels for name in sites]

    labels, seconds = timed(run, 2)
    return seconds, accuracy(case.truth, np.concatenate(labels))


def _pooled_mnist(folder):
    case = _mnist(folder)
    # The default solver, ARPACK, factorises the graph, which takes minutes from about 16,000 rows.
    model = SpectralClustering(
        10, affinity="nearest_neighbors", eigen_solver="lobpcg", random_state=0, n_jobs=-1
    )
    labels, seconds = timed(lambda: model.fit_predict(normalize(case.rows)))
    return seconds, accuracy(case.truth, labels)
