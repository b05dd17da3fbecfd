"""What a consortium would run if it could pool its rows: scanpy, Harmony and scikit-learn."""

import numpy as np
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler, normalize

AXES = 30
#: Leiden's resolution where K is not given.
RESOLUTION = 0.5


def principal(rows, recipe, seed):
    """The usual preparation for the kind of data, and the leading principal components."""
    import scanpy as sc

    if recipe == "table":
        rows = np.nan_to_num(StandardScaler().fit_transform(rows))
        if rows.shape[1] <= AXES:
            return rows
    data = sc.AnnData(rows.copy())
    if recipe == "counts":
        sc.pp.normalize_total(data, target_sum=1e4)
        sc.pp.log1p(data)
    sc.pp.pca(data, n_comps=AXES, random_state=seed)
    return data.obsm["X_pca"]


def topics(rows, seed):
    """Latent semantic analysis, the usual preparation for counts of words."""
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(rows)
    return normalize(TruncatedSVD(AXES, random_state=seed).fit_transform(weighted))


def by_site(rows, sites):
    """A table, standardised within each site."""
    rows = rows.copy()
    for site in np.unique(sites):
        rows[sites == site] = StandardScaler().fit_transform(rows[sites == site])
    return rows


def harmonised(points, sites, seed):
    import harmonypy
    import pandas as pd

    meta = pd.DataFrame({"site": sites.astype(str)})
    return np.asarray(harmonypy.run_harmony(points, meta, "site", verbose=False, random_state=seed).Z_corr)


def neighbours(points, seed):
    import scanpy as sc

    data = sc.AnnData(np.asarray(points, np.float32))
    sc.pp.neighbors(data, use_rep="X", random_state=seed)
    return data


def leiden(linked, seed, resolution=RESOLUTION):
    import scanpy as sc

    sc.tl.leiden(linked, resolution, random_state=seed, flavor="igraph", n_iterations=2)
    return linked.obs["leiden"].cat.codes.to_numpy()


def cuts(points, count, seed):
    """Labels by each pipeline that is told K, and by Leiden when it is not."""
    linked, low, high, tried = neighbours(points, seed), 1e-3, 10.0, []
    while len(tried) < 10 and not (tried and tried[-1].max() + 1 == count):
        tried.append(leiden(linked, seed, middle := (low * high) ** 0.5))
        low, high = (middle, high) if tried[-1].max() + 1 < count else (low, middle)
    spectral = SpectralClustering(count, affinity="precomputed", eigen_solver="lobpcg", random_state=seed)
    told = {
        "k-means": KMeans(count, n_init=10, random_state=seed).fit_predict(points),
        "spectral": spectral.fit_predict(linked.obsp["connectivities"]),
        "Leiden": min(tried, key=lambda labels: abs(labels.max() + 1 - count)),
    }
    return told, leiden(linked, seed)


def least_squares(rows, count, seed):
    """Subspace clustering for motion tracks: the shape interaction matrix (Ji, Salzmann and Li, 2015)."""
    shape = np.linalg.svd(rows.astype(float), full_matrices=False)[0][:, : 4 * count]
    shape /= np.linalg.norm(shape, axis=1, keepdims=True)
    model = SpectralClustering(count, affinity="precomputed", random_state=seed)
    return model.fit_predict((shape @ shape.T) ** 4)
