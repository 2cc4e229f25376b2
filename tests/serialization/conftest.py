import hashlib
import io
import json
import warnings
import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from resample_kit import SamplerSearchCV
from resample_kit.classifiers.additive import AdditiveClassifier
from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.classifiers.forest import Forest
from resample_kit.classifiers.hash_forest import HashForest
from resample_kit.classifiers.kernel import KernelMachine
from resample_kit.classifiers.linear import SparseLinear
from resample_kit.classifiers.neighbors import NeighborsClassifier
from resample_kit.ensemble.ensemble import Ensemble, EnsembleWeights
from resample_kit.preprocessing.pipeline import FeaturePipeline
from resample_kit.preprocessing.training_set import TrainingSet

ROW_COUNT = 600


@pytest.fixture(scope="session")
def mixed_data():
    """Return `(X, y)` with every column type, and an interaction between two categories."""
    rng = np.random.default_rng(0)
    words = [f"w{first}{second}" for first in "abcdef" for second in "ghijkl"]
    X = pd.DataFrame(
        {
            "amount": np.where(rng.random(ROW_COUNT) < 0.2, np.nan, rng.normal(size=ROW_COUNT)),
            "shop": np.char.add("s", rng.integers(40, size=ROW_COUNT).astype(str)),
            "left": rng.choice(list("abc"), ROW_COUNT),
            "right": rng.choice(list("abc"), ROW_COUNT),
            "comment": [" ".join(rng.choice(words, 7)) for _ in range(ROW_COUNT)],
            "opened": pd.Timestamp("2023-12-20")
            + pd.to_timedelta(rng.integers(10**7, size=ROW_COUNT), "s"),
            "duration": pd.to_timedelta(rng.integers(10**4, size=ROW_COUNT), "s"),
        }
    )
    log_odds = 3 * (X["left"] == X["right"]) + X["amount"].fillna(0) - 3
    return X, np.where(rng.logistic(size=ROW_COUNT) < log_odds, "yes", "no")


@pytest.fixture(scope="session")
def search(mixed_data):
    search = SamplerSearchCV("logreg", ["smote", "gi-smote"], n_trials=3, cv=3, n_jobs=1)
    with warnings.catch_warnings(action="ignore"):
        return search.fit(*mixed_data)


@pytest.fixture(scope="session")
def model(search, mixed_data):
    """Return a model with every view and every learner of the default portfolio, and kNN."""
    X, y = mixed_data
    model = search.model_.with_rule(recall=0.8)
    codes = (y == "yes").astype(int)
    training_set = TrainingSet.from_rows(model.schema.transform(X), codes, None, np.arange(len(y)))
    members = [
        (SparseLinear(), "sparse"),
        (BoostedTrees(rounds=5), "codes"),
        (Forest(n_trees=3, random_state=0), "trees"),
        (AdditiveClassifier(), "columns"),
        (HashForest(n_trees=3, random_state=0), "matrix"),
        (KernelMachine(n_centres=10, random_state=0), "matrix"),
        (NeighborsClassifier(weights="distance"), "matrix"),
    ]
    views = [view for _, view in members]
    matrices = FeaturePipeline(model.schema).fit_transform(training_set, views)
    learners = [learner.fit(matrices[view], codes) for learner, view in members]
    fractions = np.full(len(members), 1 / len(members))
    weights = EnsembleWeights(
        np.arange(len(members)), fractions, fractions[:, None, None], np.zeros((1, 1))
    )
    model.ensemble = Ensemble(matrices.pipeline, learners, views, weights)
    return model


@dataclass
class EditableArchive:
    """An archive that is unpacked without the code under test."""

    members: dict[str, bytes]
    manifest: dict

    @classmethod
    def from_bytes(cls, content):
        with zipfile.ZipFile(io.BytesIO(content)) as zip_file:
            members = {name: zip_file.read(name) for name in zip_file.namelist()}
        return cls(members, json.loads(members["manifest.json"]))

    def list_nodes(self, value_type):
        """Return the values in the manifest that have the "type" `value_type`."""

        def iter_nodes(node):
            if isinstance(node, dict):
                yield node
                node = list(node.values())
            if isinstance(node, list):
                for child in node:
                    yield from iter_nodes(child)

        return [node for node in iter_nodes(self.manifest) if node.get("type") == value_type]

    def get_fields(self, tag):
        return next(node["fields"] for node in self.list_nodes("object") if node["tag"] == tag)

    def to_bytes(self, update_checksums=True):
        members = dict(self.members)
        if "manifest.json" in members:
            members["manifest.json"] = json.dumps(self.manifest, separators=(",", ":")).encode()
        if update_checksums:
            members["SHA256SUMS"] = "".join(
                f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n"
                for name in sorted(members.keys() - {"SHA256SUMS"})
            ).encode()
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zip_file:
            for name, content in members.items():
                zip_file.writestr(name, content)
        return buffer.getvalue()


@pytest.fixture(scope="session")
def open_archive():
    return EditableArchive.from_bytes
