import io
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from imblearn.combine import SMOTEENN, SMOTETomek
from imblearn.over_sampling import SMOTE, SMOTENC
from imblearn.pipeline import make_pipeline
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from resample_kit import GISMOTE, SamplerSearchCV, SharedNeighbors, TableSampler
from resample_kit.plugins.configured import (
    build_standalone_sampler,
    configure_sampler,
    format_sampler_source,
)
from resample_kit.plugins.registry import Registry
from resample_kit.preprocessing.matrix_encoder import MatrixEncoder
from resample_kit.resampling.encoded import resample_encoded
from resample_kit.schema.schema import Schema

SAMPLERS = Registry().samplers
LOADER = "resample_kit.stored.restore"
LABELS = np.array(["ant", "bee", "cat"])
SAMPLER_NAMES = "gi-smote smotecu smote random-under borderline-smote adasyn smote-enn smote-tomek"


class DuplicatingSampler:
    """A plugin sampler that supports only class codes and row counts."""

    def __init__(self, sampling_strategy=None):
        self.sampling_strategy = sampling_strategy

    def fit_resample(self, X, y):
        sizes = np.bincount(y)
        targets = dict(enumerate(sizes)) | self.sampling_strategy
        rows = np.concatenate(
            [np.resize(np.flatnonzero(y == code), count) for code, count in targets.items()]
        )
        return X[rows], y[rows]


def make_dataset(n_classes):
    X, y = make_classification(
        250, 5, n_informative=4, n_redundant=0, n_classes=n_classes, flip_y=0, random_state=0,
        weights=[0.8, 0.2] if n_classes == 2 else [0.2, 0.68, 0.12],
    )  # fmt: skip
    schema, _ = Schema.fit_transform(X)
    encoder = MatrixEncoder(schema).fit(X)
    return encoder, encoder.transform(X), y


def get_spec_and_params(selection, ratio):
    spec = SAMPLERS.resolve_spec(selection)
    return spec, {"ratio": ratio} if spec.supports_ratio else {}


def run_trial(spec, params, n_classes):
    return resample_encoded(
        configure_sampler(spec, params, 3, LABELS[:n_classes]), *make_dataset(n_classes)
    )


def list_imported_package_names(value):
    names = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    RecordingUnpickler(io.BytesIO(pickle.dumps(value))).load()
    return {name for name in names if name.startswith("resample_kit")}


@pytest.mark.parametrize(("n_classes", "ratio"), [(2, 0.5), (2, 1.3), (3, 0.77), (3, 1.0)])
@pytest.mark.parametrize(
    "selection", [*SAMPLER_NAMES.split(), DuplicatingSampler, SMOTEENN(smote=SMOTE())], ids=str
)
def test_standalone_sampler_and_generated_source_reproduce_trial_rows(selection, n_classes, ratio):
    spec, params = get_spec_and_params(selection, ratio)
    trial = run_trial(spec, params, n_classes)
    _, X, y = make_dataset(n_classes)
    imports, expression = format_sampler_source(spec, params, 3, n_classes)
    exec(imports, namespace := {})
    for sampler in clone(build_standalone_sampler(spec, params, 3)), eval(expression, namespace):
        assert "SharedNeighbors" not in repr(sampler)
        rows, labels = sampler.fit_resample(X, LABELS[y])
        np.testing.assert_allclose(rows, trial.X)
        np.testing.assert_array_equal(labels, LABELS[trial.y])


def test_generated_source_is_minimal():
    assert format_sampler_source(
        SAMPLERS.resolve_spec("gi-smote"), {"k1": 7, "ratio": 1.3}, 0, 2
    ) == [
        "from resample_kit import GISMOTE",
        "GISMOTE(k1=7, random_state=0, ratio=1.3)",
    ]
    assert format_sampler_source(
        SAMPLERS.resolve_spec("smote"), {"k_neighbors": 3, "ratio": 0.5}, 0, 2
    ) == [
        "from imblearn.over_sampling import SMOTE",
        "SMOTE(sampling_strategy=0.5, random_state=0, k_neighbors=3)",
    ]
    assert build_standalone_sampler(SAMPLERS.resolve_spec("none"), {}, 0) is None
    assert (
        format_sampler_source(
            SAMPLERS.resolve_spec(SMOTE(sampling_strategy=lambda y: {})), {}, 0, 2
        )
        == []
    )


def test_gi_smote_ratio_may_exceed_one():
    _, X, y = make_dataset(3)
    assert np.bincount(GISMOTE(ratio=1.3).fit_resample(X, y)[1]).tolist() == [221, 170, 221]
    assert GISMOTE(ratio=1.3).fit(X, y).sampling_strategy_ == {0: 171, 2: 191}
    with pytest.raises(ValueError, match="'ratio' parameter"):
        GISMOTE(ratio=1.3, sampling_strategy="minority").fit_resample(X, y)


@pytest.mark.parametrize("selection", [GISMOTE(), SMOTETomek(), SMOTETomek(smote=SMOTE())], ids=str)
def test_searched_ratio_is_applied(selection):
    sizes = [
        np.bincount(run_trial(*get_spec_and_params(selection, ratio), 2).y)[1]
        for ratio in (0.5, 1.5)
    ]
    assert sizes == pytest.approx([100, 300], abs=5)


@pytest.mark.parametrize(
    "selection",
    [GISMOTE(ratio=0.5), partial(GISMOTE, ratio=0.5), SMOTEENN(smote=SMOTE(sampling_strategy=0.5))],
)
def test_ratio_is_not_searched_if_user_sets_one(selection):
    assert not SAMPLERS.resolve_spec(selection).supports_ratio


@pytest.mark.parametrize(
    ("selection", "params"),
    [
        (SMOTE(sampling_strategy={"cat": 90}), {}),
        (SMOTETomek(smote=SMOTE(sampling_strategy={"cat": 90})), {}),
        ("smote-tomek", {"sampling_strategy": {"cat": 90}}),
    ],
)
def test_trial_and_export_accept_strategy_keyed_by_label(selection, params):
    spec = SAMPLERS.resolve_spec(selection)
    _, X, y = make_dataset(3)
    exported = TableSampler(configure_sampler(spec, params, 3)).fit_resample(X, LABELS[y])[1]
    for labels in run_trial(spec, params, 3).y, exported:
        assert np.unique(labels, return_counts=True)[1] == pytest.approx([50, 170, 90], abs=8)


@pytest.mark.parametrize("name", list(SAMPLERS.specs))
def test_pickled_sampler_imports_only_the_loader(name):
    spec, params = get_spec_and_params(name, 1.2)
    assert list_imported_package_names(TableSampler(configure_sampler(spec, params, 0))) == {LOADER}
    assert list_imported_package_names(build_standalone_sampler(spec, params, 0)) <= {LOADER}


@pytest.mark.parametrize("selection", ["gi-smote", "smote", SMOTE(k_neighbors=SharedNeighbors(4))])
def test_fitted_sampler_retains_no_rows_and_works_as_pipeline_step(selection):
    _, X, y = make_dataset(2)
    sampler = TableSampler(configure_sampler(*get_spec_and_params(selection, 1.2), 0))
    rows, _ = sampler.fit_resample(X, y)
    pickled = pickle.dumps(sampler)
    assert list_imported_package_names(sampler) == {LOADER}
    assert not any(value.tobytes() in pickled for value in rows[:, 0])
    restored = clone(pickle.loads(pickled))
    np.testing.assert_array_equal(restored.fit_resample(X, y)[0], rows)
    assert make_pipeline(restored, LogisticRegression()).fit(X, y).score(X, y) > 0.6


@pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")
def test_search_and_export_map_labels_and_columns_equally():
    _, X, y = make_dataset(3)
    frame = pd.DataFrame(X, columns=list("abcde"))
    frame.insert(0, "city", np.resize(["Oslo", "Lima", "Pune"], len(y)))
    frame["code"] = np.resize([10, 200, 3000, 3000], len(y))
    sampler = SMOTENC([0, 6], sampling_strategy={"cat": 90})
    search = SamplerSearchCV("logreg", [sampler], n_trials=2, cv=3, n_jobs=1)
    with config_context(transform_output="pandas"):
        rows, labels = search.fit_resample(frame, LABELS[y])
    assert search.best_params_["sampler"] == "SMOTENC"
    assert np.unique(labels, return_counts=True)[1].tolist() == [50, 170, 90]
    assert set(rows.code) == set(frame.code)
