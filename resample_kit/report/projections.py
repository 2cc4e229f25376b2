"""Projections of encoded rows to two dimensions.

Each is fitted on the first `original_count` rows only. Synthetic rows would dominate the fit, and
exaggerate the separation of the classes.
"""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsRegressor
lazy from sklearn.manifold import TSNE
lazy from umap import UMAP

from resample_kit.exceptions import make_missing_extra_error, make_unknown_name_error

type Projection = Callable[[np.ndarray, int, int], np.ndarray]  # X, original_count, seed


def project_pca(X: np.ndarray, original_count: int, seed: int) -> np.ndarray:
    if X.shape[1] == 1:  # a random second coordinate, so that the points are not collinear
        return np.column_stack([X, np.random.default_rng(seed).random(len(X))])
    return PCA(2, random_state=seed).fit(X[:original_count]).transform(X)


def project_tsne(X: np.ndarray, original_count: int, seed: int) -> np.ndarray:
    tsne = TSNE(
        perplexity=min(30, (original_count - 1) / 3),
        init="pca" if X.shape[1] > 1 else "random",
        random_state=seed,
    )
    return _extend_embedding(X, tsne.fit_transform(X[:original_count]))


def project_umap(X: np.ndarray, original_count: int, seed: int) -> np.ndarray:
    return _extend_embedding(X, UMAP(random_state=seed).fit_transform(X[:original_count]))


_PROJECTIONS = {"pca": project_pca, "tsne": project_tsne, "umap": project_umap}


def get_projection(name: str) -> Projection:
    if name not in _PROJECTIONS:
        raise make_unknown_name_error("projection", str(name), _PROJECTIONS)
    if name == "umap" and not find_spec("umap"):
        raise make_missing_extra_error("The UMAP projection", "umap")
    return _PROJECTIONS[name]


def _extend_embedding(X: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """Extend the `embedding` of the first rows of `X` to all rows, by nearest neighbors."""
    regressor = KNeighborsRegressor(min(3, len(embedding)), weights="distance")
    return regressor.fit(X[: len(embedding)], embedding).predict(X)
