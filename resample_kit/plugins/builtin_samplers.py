"""Distillation, GI-SMOTE, SMOTECU and imbalanced-learn's samplers, registered as a plugin.

Exports refer to the `make_*` factories, so their parameters are part of the stored format.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
from imblearn import FunctionSampler
from imblearn import over_sampling as over
from imblearn import under_sampling as under
from imblearn.combine import SMOTEENN, SMOTETomek
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from resample_kit.distillation.sampler import MIN_CLASS_ROWS, DistillationSampler
from resample_kit.neighbors.shared import SharedNeighbors
from resample_kit.plugins.hooks import hookimpl
from resample_kit.plugins.specs import NO_RESAMPLING, DataShape, SamplerSpec
from resample_kit.resampling.smote_nc import ColumnAwareSMOTENC
from resample_kit.samplers.gi_smote import GISMOTE
from resample_kit.samplers.smotecu import SMOTECU

MIN_DISTILLED_ROWS, MAX_DISTILLED_ROWS = 4_000, 16_000
MAX_DISTILLED_CELLS = 2_000_000

type _Space = dict[str, BaseDistribution]
type _Seed = int | np.random.RandomState | None


def make_smote(
    k_neighbors: int = 5, sampling_strategy: Any = "auto", random_state: _Seed = None
) -> over.SMOTE:
    return over.SMOTE(
        k_neighbors=SharedNeighbors(k_neighbors + 1),
        sampling_strategy=sampling_strategy,
        random_state=random_state,
    )


def make_borderline_smote(
    k_neighbors: int = 5,
    m_neighbors: int = 10,
    kind: str = "borderline-1",
    sampling_strategy: Any = "auto",
    random_state: _Seed = None,
) -> over.BorderlineSMOTE:
    return over.BorderlineSMOTE(
        k_neighbors=SharedNeighbors(k_neighbors + 1),
        m_neighbors=SharedNeighbors(m_neighbors + 1),
        kind=kind,
        sampling_strategy=sampling_strategy,
        random_state=random_state,
    )


def make_adasyn(
    n_neighbors: int = 5, sampling_strategy: Any = "auto", random_state: _Seed = None
) -> over.ADASYN:
    return over.ADASYN(
        n_neighbors=SharedNeighbors(n_neighbors + 1),
        sampling_strategy=sampling_strategy,
        random_state=random_state,
    )


def make_smote_enn(
    k_neighbors: int = 5, sampling_strategy: Any = "auto", random_state: _Seed = None
) -> SMOTEENN:
    cleaner = under.EditedNearestNeighbours(
        sampling_strategy="all", n_neighbors=SharedNeighbors(4, shared=False)
    )
    return SMOTEENN(smote=make_smote(k_neighbors, sampling_strategy, random_state), enn=cleaner)


def make_smote_tomek(
    k_neighbors: int = 5, sampling_strategy: Any = "auto", random_state: _Seed = None
) -> SMOTETomek:
    return SMOTETomek(smote=make_smote(k_neighbors, sampling_strategy, random_state))


class KMeansSMOTE(over.KMeansSMOTE):
    """imbalanced-learn's KMeansSMOTE, with support for clusters of duplicate rows."""

    def _find_cluster_sparsity(self, X: np.ndarray) -> float:
        # A cluster of duplicate rows has zero sparsity, which can make the weights 0/0.
        return super()._find_cluster_sparsity(X) or sys.float_info.min


def _get_gi_smote_space(shape: DataShape) -> _Space:
    return {
        "sigma1": FloatDistribution(0.05, 2.0, log=True),
        "sigma2": FloatDistribution(0.05, 2.0, log=True),
        # With k1=1, no row is labelled "danger".
        "k1": IntDistribution(2, max(2, min(40, shape.n_rows - 1))),
        "k2": IntDistribution(1, shape.neighbors(40)),
    }


def _get_smote_space(shape: DataShape) -> _Space:
    return {"k_neighbors": IntDistribution(1, shape.neighbors(15))}


def _get_borderline_space(shape: DataShape) -> _Space:
    return _get_smote_space(shape) | {
        "m_neighbors": IntDistribution(3, max(3, min(20, shape.n_rows - 1)))
    }


def _get_adasyn_space(shape: DataShape) -> _Space:
    return {"n_neighbors": IntDistribution(1, shape.neighbors(15))}


def _get_smotecu_space(shape: DataShape) -> _Space:
    return _get_smote_space(shape) | {"balance": FloatDistribution(0.0, 1.0)}


def _get_kmeans_space(shape: DataShape) -> _Space:
    return {
        "k_neighbors": IntDistribution(1, shape.neighbors(5)),
        "cluster_balance_threshold": FloatDistribution(0.01, 0.5, log=True),
    }


def _get_distillation_defaults(shape: DataShape) -> dict[str, int]:
    row_count = np.clip(round(shape.n_rows, -3), MIN_DISTILLED_ROWS, MAX_DISTILLED_ROWS)
    return {"n_samples": limit_distilled_rows(int(row_count), shape)}


def limit_distilled_rows(row_count: int, shape: DataShape) -> int:
    """Return `row_count`, or fewer if the table is wide."""
    return min(row_count, max(round(MAX_DISTILLED_CELLS // shape.n_features, -2), 1_000))


GI_SMOTE_STARTS = [
    {"k1": 30, "k2": 30, "sigma1": 1.5, "sigma2": 1.5, "ratio": 1.25},
    {"k1": 20, "k2": 10, "sigma1": 1.0, "sigma2": 1.0, "ratio": 1.0},
]
DISTILLATION_SPEC = SamplerSpec(
    "distillation",
    DistillationSampler,
    {
        # Trials with the same `spread` share their scored rows.
        "spread": FloatDistribution(0.2, 0.8, step=0.3),
        "boundary_pairs": CategoricalDistribution([False, True]),
        "offset": FloatDistribution(-0.5, 0.5, step=0.25),
    },
    defaults=_get_distillation_defaults,
    starts=[{"boundary_pairs": True}, {"spread": 0.8}, {"spread": 0.2}],
    kind="combined",
    share=0.1,
    min_class_rows=MIN_CLASS_ROWS,
)
SMOTE_SPEC = SamplerSpec("smote", make_smote, _get_smote_space)


@hookimpl
def resample_kit_samplers() -> list[SamplerSpec]:
    editing_space: _Space = {
        "kind_sel": CategoricalDistribution(["all", "mode"]),
        "n_neighbors": IntDistribution(2, 9),
    }
    near_miss_space = {"version": IntDistribution(1, 3)}
    opt_in_spec = partial(SamplerSpec, by_default=False)
    return [
        SamplerSpec(NO_RESAMPLING, FunctionSampler, kind="combined"),
        DISTILLATION_SPEC,
        SamplerSpec("gi-smote", GISMOTE, _get_gi_smote_space, starts=GI_SMOTE_STARTS, share=0.5),
        SamplerSpec("smotecu", SMOTECU, _get_smotecu_space, kind="combined"),
        SMOTE_SPEC,
        SamplerSpec("random-under", under.RandomUnderSampler),
        SamplerSpec("random-over", over.RandomOverSampler),
        opt_in_spec("borderline-smote", make_borderline_smote, _get_borderline_space),
        opt_in_spec("smote-nc", ColumnAwareSMOTENC, _get_smote_space),
        opt_in_spec("adasyn", make_adasyn, _get_adasyn_space),
        opt_in_spec(
            "smote-enn", make_smote_enn, _get_smote_space, kind="combined", max_rows=50_000
        ),
        opt_in_spec(
            "smote-tomek", make_smote_tomek, _get_smote_space, kind="combined", max_rows=50_000
        ),
        opt_in_spec("svm-smote", over.SVMSMOTE, _get_borderline_space, max_rows=20_000),
        opt_in_spec("kmeans-smote", KMeansSMOTE, _get_kmeans_space),
        opt_in_spec("cluster-centroids", under.ClusterCentroids, max_rows=20_000),
        opt_in_spec("near-miss", under.NearMiss, near_miss_space),
        opt_in_spec(
            "instance-hardness-threshold", under.InstanceHardnessThreshold, max_rows=20_000
        ),
        opt_in_spec("tomek-links", under.TomekLinks, max_rows=50_000),
        opt_in_spec(
            "edited-nearest-neighbours",
            under.EditedNearestNeighbours,
            editing_space,
            max_rows=50_000,
        ),
        opt_in_spec(
            "repeated-edited-nearest-neighbours",
            under.RepeatedEditedNearestNeighbours,
            editing_space,
            max_rows=20_000,
        ),
        opt_in_spec("all-knn", under.AllKNN, editing_space, max_rows=20_000),
        opt_in_spec("condensed-nearest-neighbour", under.CondensedNearestNeighbour, max_rows=2_000),
        opt_in_spec("one-sided-selection", under.OneSidedSelection, max_rows=50_000),
        opt_in_spec(
            "neighbourhood-cleaning-rule",
            under.NeighbourhoodCleaningRule,
            {"n_neighbors": editing_space["n_neighbors"]},
            max_rows=50_000,
        ),
    ]
