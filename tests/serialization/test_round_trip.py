import copy
import datetime as dt
import io
import pickle
import pickletools
import threading
from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import joblib
import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from resample_kit import GISMOTE, SMOTECU, SamplerSearchCV, TableSampler, stored
from resample_kit.classifiers import forest, neighbors
from resample_kit.classifiers.histogram_boosting import PrebinnedBoosting
from resample_kit.classifiers.label_encoded import LabelEncodedClassifier
from resample_kit.classifiers.rbf_network import RBFNetwork
from resample_kit.classifiers.self_paced import SelfPacedEnsemble
from resample_kit.distillation.sampler import DistillationSampler
from resample_kit.ensemble.routing import RoutedEnsemble, Router
from resample_kit.metrics import margins
from resample_kit.monitoring.overlap import RowSketch
from resample_kit.neighbors.shared import SharedNeighbors
from resample_kit.plugins.builtin_samplers import make_smote
from resample_kit.plugins.factories import PrototypeFactory
from resample_kit.preprocessing import matrix_encoder, pipeline, target_encoding
from resample_kit.preprocessing.arithmetic import ArithmeticFeature
from resample_kit.preprocessing.transformers import ColumnAdapter, TableEncoder
from resample_kit.resampling.feature_sampler import FeatureSampler
from resample_kit.resampling.smote_nc import ColumnAwareSMOTENC
from resample_kit.samplers.ratio import ClassRatio
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.raw_layout import RawLayout
from resample_kit.schema.schema import Schema
from resample_kit.serialization import archive, registry
from resample_kit.serialization.pickling import dump_pickle
from resample_kit.serialization.reader import read_archive
from resample_kit.serialization.writer import write_archive
from resample_kit.thresholds.costs import Cost, RowCosts

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")

# Instance attributes that are deliberately not stored: caches, and state of a running call.
TRANSIENT_ATTRIBUTES = {"_tuning", "_evaluation_results", "_integer_columns"}


class CustomSampler(GISMOTE):
    """A user's subclass, with an attribute that cannot be pickled."""

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "lock"}


def round_trip(value, allow_pickle=False):
    return read_archive(write_archive(value, allow_pickle=allow_pickle), allow_pickle=allow_pickle)


def round_trip_parameter(value, allow_pickle=False):
    return round_trip(TableSampler(value), allow_pickle).sampler


@pytest.fixture(scope="module")
def stored_objects(search, model, imbalanced, mixed_data):
    """Return fitted objects that together contain every tag."""
    X, y = imbalanced(200, (0.6, 0.25, 0.15))
    samplers = [GISMOTE(random_state=0), SMOTECU(random_state=0), TableSampler(SMOTE())]
    samplers += [DistillationSampler(100, random_state=0), ColumnAwareSMOTENC()]
    for sampler in samplers:
        sampler.fit_resample(pd.DataFrame(X, columns=list("abcdef")), y)
    classifiers = [RBFNetwork(5), SelfPacedEnsemble(2), PrebinnedBoosting(max_iter=2)]
    sparse_schema, _ = Schema.fit_transform(csr_matrix(np.eye(200)))
    points = pd.DataFrame({"location": [f"POINT ({a:.4f} {b:.4f})" for a, b in X[:, :2]]})
    return [
        Schema.fit_transform(points)[0],
        RawLayout.from_frame(points, "pandas", []),
        LabelEncodedClassifier(RBFNetwork(5)).fit(X, y),
        ColumnAdapter().fit(points),
        TableEncoder().fit(X, y),
        FeatureSampler(GISMOTE()),
        search,
        model,
        RoutedEnsemble.from_ensembles(
            model.ensemble,
            model.ensemble,
            Router(feature_index=0, max_value=1.0, is_primary_for_new_values=True),
        ),
        *samplers,
        *(classifier.fit(X, y) for classifier in classifiers),
        sparse_schema,
        RowCosts(Cost(120.0, feature_index=0), Cost(5.0)),
        RowSketch.from_table(ParsedTable(X)),
        ArithmeticFeature("ratio", 0, 1),
        ClassRatio(0.5, False),
        SharedNeighbors().fit(X),
        PrototypeFactory(GISMOTE()),
    ]


def test_every_tag_is_covered(stored_objects, open_archive):
    archives = [open_archive(write_archive(value, allow_pickle=True)) for value in stored_objects]
    tags = {node["tag"] for archive in archives for node in archive.list_nodes("object")}
    assert tags == {record.tag for record in registry.RECORDS}


def test_every_instance_attribute_is_stored(stored_objects):
    class AttributeChecker(pickle.Pickler):
        def reducer_override(self, value):
            record = registry.find_record(type(value))
            if record and "__dict__" not in record.attribute_names.values():
                attributes = {name for name in vars(value) if not is_cached(type(value), name)}
                assert attributes - TRANSIENT_ATTRIBUTES <= set(record.attribute_names.values())
            return NotImplemented

    def is_cached(cls, name):
        return type(getattr(cls, name, None)).__name__ == "cached_property"

    with stored.use_plain_pickling():
        AttributeChecker(io.BytesIO()).dump(stored_objects)


def test_second_round_trip_gives_identical_archive(stored_objects, open_archive):
    for value in stored_objects:
        content = write_archive(value, allow_pickle=True)
        restored = read_archive(content, allow_pickle=True)
        assert type(restored) is type(value)
        assert write_archive(value, allow_pickle=True) == content
        if not open_archive(content).list_nodes("pickle"):  # pickles depend on object identity
            assert write_archive(restored, allow_pickle=True) == content


def test_classifier_predictions_are_preserved(stored_objects, imbalanced):
    X, _ = imbalanced(50, seed=1)
    classifier_types = RBFNetwork | SelfPacedEnsemble | PrebinnedBoosting
    for classifier in (value for value in stored_objects if isinstance(value, classifier_types)):
        restored = round_trip(classifier, allow_pickle=not isinstance(classifier, RBFNetwork))
        assert np.array_equal(restored.predict(X), classifier.predict(X))


@pytest.mark.parametrize("tag", sorted(registry.REFERENCES.keys() - {"code"}))
def test_factory_is_stored_by_tag(tag):
    factory = registry.resolve_reference(tag)
    assert round_trip_parameter(factory) is factory
    assert b"builtin_samplers" not in dump_pickle([factory])
    assert pickle.loads(dump_pickle([factory])) == [factory]


def test_model_is_preserved_exactly_without_pickle(model, mixed_data):
    X, y = mixed_data
    restored = round_trip(model)
    assert np.array_equal(restored.predict_proba(X), model.predict_proba(X))
    assert np.array_equal(restored.predict(X), model.predict(X))
    assert restored.score(X, y) == model.score(X, y)
    assert restored.with_rule(precision=0.6).threshold_ == model.with_rule(precision=0.6).threshold_
    pd.testing.assert_frame_equal(restored.importances_, model.importances_)
    pd.testing.assert_frame_equal(restored.operating_points(), model.operating_points())
    pd.testing.assert_frame_equal(restored.reasons(X[:3]), model.reasons(X[:3]))


def test_search_is_stored_explicitly_except_third_party_samplers(search, mixed_data, open_archive):
    X, y = mixed_data
    pickles = open_archive(write_archive(search, allow_pickle=True)).list_nodes("pickle")
    assert [node["class"] for node in pickles] == ["SMOTE"]
    restored = pickle.loads(pickle.dumps(search))
    assert restored.get_params() == search.get_params()
    assert (restored.result_, restored.estimate_) == (search.result_, search.estimate_)
    pd.testing.assert_frame_equal(restored.trials_, search.trials_)
    pd.testing.assert_frame_equal(restored.held_out_, search.held_out_)
    assert len(restored.study_.trials) == len(search.study_.trials)
    assert np.array_equal(restored.predict_proba(X), search.predict_proba(X))
    expected, _ = clone(search.best_sampler_).fit_resample(X, y)
    pd.testing.assert_frame_equal(restored.fit_resample(X, y)[0], expected)


def test_unfitted_search_preserves_lambda_parameters():
    search = SamplerSearchCV(samplers=[lambda: "sampler"], scoring=lambda *arguments: 0.5)
    restored = pickle.loads(pickle.dumps(search))
    assert (restored.samplers[0](), restored.scoring()) == ("sampler", 0.5)
    assert not hasattr(restored, "model_")


def test_module_constants_do_not_affect_stored_model(model, mixed_data, monkeypatch):
    X, _ = mixed_data
    content, expected = pickle.dumps(model), model.predict_proba(X)
    for module in (forest, neighbors, margins, matrix_encoder, pipeline, target_encoding):
        for name, value in list(vars(module).items()):
            if name.isupper() and name not in ("SECONDS_PER_DAY", "UNSEEN_CODE"):
                monkeypatch.setattr(module, name, value * 3)
    for name in ("max_one_hot_categories", "pair_scale", "term_scale", "rank_scale"):
        monkeypatch.setattr(pipeline.FeaturePipeline, name, 1)
    assert np.array_equal(pickle.loads(content).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("tag", "field"),
    [
        ("feature-pipeline", "pair_scale"),
        ("feature-pipeline", "term_scale"),
        ("feature-pipeline", "rank_scale"),
        ("forest", "vote_smoothing"),
        ("forest", "missing_rank"),
        ("neighbors-classifier", "distance_offset"),
        ("ensemble", "vote_smoothing"),
    ],
)
def test_stored_constant_determines_predictions(model, mixed_data, open_archive, tag, field):
    X, _ = mixed_data
    edited = open_archive(write_archive(model, allow_pickle=False))
    edited.get_fields(tag)[field] += 1.0
    restored = read_archive(edited.to_bytes(), allow_pickle=False)
    assert not np.allclose(restored.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([1, 2**64 - 1], dtype=np.uint64),
        np.array([-1, 1], dtype=np.int8),
        np.array([0.1, np.inf], dtype=np.float32),
        np.array([0.1, 0.2], dtype=np.longdouble),
        np.array([1j, 2j]),
        np.array(["a", "陽性"]),
        np.array([b"a", b"\xff"]),
        np.array(["a", "b"], dtype=np.dtypes.StringDType()),
        np.array(["2024-01-01", "2025-01-01"], dtype="datetime64[D]"),
        np.array([1, 2], dtype="timedelta64[ns]"),
        *(
            np.fromiter(items, dtype=object)
            for items in [
                ["a", "\ud800"],
                [1, "1"],
                [True, 2**100],
                [np.int16(1), np.str_("a")],
                [(1, "a"), (2, "b")],
                [b"a", UUID(int=1)],
                [Decimal("1.10"), Fraction(1, 3)],
                [dt.date(2024, 1, 1), dt.time(12, 30)],
                [dt.datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")), dt.timedelta(1, 2, 3)],
                [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-01 00:00:00.000000001+02:00")],
                [pd.Timedelta(5, "ns"), pd.Period("2024Q1")],
                [pd.Interval(0, 1.5), pd.Interval(1, 2, "both")],
            ]
        ),
    ],
    ids=ascii,
)
def test_labels_of_any_dtype_are_preserved(model, labels):
    relabeled = copy.copy(model)
    relabeled.classes = labels
    restored = round_trip(relabeled).classes_
    assert restored.dtype == labels.dtype
    assert [(type(label), label) for label in restored] == [
        (type(label), label) for label in labels
    ]


@pytest.mark.parametrize(
    "value",
    [{1: (2.0, [None, -np.inf])}, {"type": "pickle"}, Path("runs/a"), np.float32(0.1), -0.0],
)
def test_parameter_value_is_preserved(value):
    assert repr(round_trip_parameter(value)) == repr(value)


def test_logistic_regression_with_other_state_falls_back_to_pickle(imbalanced):
    X, y = imbalanced()
    sparse, annotated = LogisticRegression().fit(X, y).sparsify(), LogisticRegression()
    annotated.note = "custom"
    restored = round_trip_parameter([sparse, annotated], allow_pickle=True)
    assert np.array_equal(restored[0].predict_proba(X), sparse.predict_proba(X))
    assert restored[1].note == "custom"


def test_partial_of_stored_factory_needs_no_pickle():
    restored = round_trip_parameter(partial(make_smote, k_neighbors=3))
    assert (restored.func, restored.keywords) == (make_smote, {"k_neighbors": 3})


@pytest.mark.parametrize("shape", [(2, 3), (20, 30)])
def test_column_major_order_is_preserved(shape):
    assert round_trip_parameter(np.ones(shape, order="F")).flags.f_contiguous


@pytest.mark.parametrize(
    "dtype", ["category", "Int64", "Float64", "boolean", "string", "str", object, np.float32]
)
def test_data_frame_is_preserved(dtype):
    frame = pd.DataFrame({"a": [1, None]}, index=["x", "y"]).astype(dtype)
    pd.testing.assert_frame_equal(round_trip_parameter(frame, allow_pickle=True), frame)


def test_pickle_is_one_restore_call_that_joblib_loads(model, mixed_data, tmp_path):
    X, _ = mixed_data
    joblib.dump(model, path := tmp_path / "model.joblib")
    operations = list(pickletools.genops(path.read_bytes()))
    strings = [argument for _, argument, _ in operations if isinstance(argument, str)]
    assert strings == ["resample_kit.stored", "restore", "model"]
    assert np.array_equal(joblib.load(path).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)
def test_subclass_is_pickled_and_copied_normally(duplicate):
    sampler = CustomSampler(k1=3)
    sampler.note, sampler.lock = "custom", threading.Lock()
    restored = duplicate(sampler)
    assert (type(restored), restored.k1, restored.note) == (CustomSampler, 3, "custom")
    assert not hasattr(restored, "lock")


def test_copying_and_transport_build_no_archive(model, mixed_data, monkeypatch):
    X, _ = mixed_data
    monkeypatch.delattr(archive, "zipfile")
    clone(TableSampler(SMOTE(sampling_strategy=ClassRatio(0.5, False))))
    transported = pickle.loads(stored.dump_for_transport(model))
    for duplicate in (copy.copy(model), copy.deepcopy(model), transported):
        assert np.array_equal(duplicate.predict_proba(X), model.predict_proba(X))
    assert copy.deepcopy(model).ensemble.learners[0] is not model.ensemble.learners[0]
