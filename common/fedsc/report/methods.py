"""A job's methods paragraph, ready for a paper."""

import platform
from importlib.metadata import version

from fedsc.report.record import JobRecord
from fedsc.words import counted

_FED_SC = "Fed-SC (Xie et al., ICDE 2023)"
_METHODS = {
    "default": f"the default method, which extends {_FED_SC}",
    "paper-ssc": f"{_FED_SC} with sparse subspace clustering at the coordinator",
    "paper-tsc": f"{_FED_SC} with thresholding-based subspace clustering at the coordinator",
    "kfed": "k-FED (Dennis, Li and Smith, ICML 2021)",
}
_AFFINITIES = {"ssc": "sparse self-expression", "tsc": "their largest absolute inner products"}


def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("fedsc", "numpy", "scipy", "scikit-learn", "numba")}
    return {**packages, "Python": platform.python_version()}


def methods_paragraph(record: JobRecord) -> str:
    result, local, software = record.result, record.local, versions()
    method = record.central.method
    sites = counted(len(result.labels), "simulated site" if record.simulated else "site")
    if local.epsilon is not None:
        at_sites = (
            "Each site ran k-means on noised sums of its rows, and uploaded only what follows from those sums"
        )
    elif method == "kfed":
        at_sites = "Each site clustered its rows by k-means and uploaded the centres"
    elif method == "default":
        sent = (
            "and links, with each feature's count, mean and deviation"
            if record.recipe.kind in ("table", "counts")
            else "and links or, where rows filled whole subspaces, vectors sampled from those"
        )
        at_sites = (
            f"Each site linked its rows by {_AFFINITIES[local.affinity]}, cut them into local clusters, and "
            f"uploaded their means, sizes {sent}"
        )
    else:
        at_sites = (
            f"Each site linked its rows by {_AFFINITIES[local.affinity]}, cut them into local clusters, "
            "and uploaded vectors sampled from the clusters' subspaces"
        )
    limits = f"at least {local.min_cluster_rows} rows a local cluster"
    if local.epsilon is not None:
        limits = (
            f"the whole upload is differentially private, with epsilon {local.epsilon:g} and delta "
            f"{local.delta:g}, by the Gaussian mechanism; the counts reported are noised"
        )
    elif method == "default":
        limits += f", at most one vector for every {local.rows_per_vector} rows"
    elif local.max_local_clusters is not None:
        limits += f", at most {local.max_local_clusters} local clusters a site"
    choice = (
        "chosen from the data"
        if record.central.n_clusters is None
        else f"{record.central.n_clusters} were asked for"
    )
    source = "the global subspace that fits it best" if result.model.reassign else "its local cluster"
    sentences = [
        f"Rows from {sites}, with {counted(result.model.n_features, 'feature')}, were clustered in one "
        f"round by fedsc {software.pop('fedsc')}, using {_METHODS.get(method, method)}.",
        record.recipe.describe(),
        f"{at_sites} ({limits}).",
        f"The coordinator grouped {counted(sum(map(len, result.labels.values())), 'local cluster')} into "
        f"{counted(result.model.first.n_clusters, 'cluster')} ({choice}; seed {record.central.seed}), "
        f"and each row took the label of {source}.",
        *(result.diagnostics.choices or ["Each site's offset was removed."] * result.model.site_offsets),
        *map(str, result.model.changes),
        *["All other rows kept their labels."] * bool(result.model.changes),
        f"Software: {', '.join(f'{name} {number}' for name, number in software.items())}.",
    ]
    return " ".join(sentences)
