"""Monotone constraints on the probability of the positive class, by column name.

Calibration and the ensemble weights are increasing in every member's margin, so a model is
monotone if each of its members is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.base import BaseEstimator

from resample_kit.classifiers.additive import AdditiveClassifier
from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError, make_unknown_name_error
from resample_kit.model_selection.dataset import Dataset
from resample_kit.plugins.builtin_classifiers import ADDITIVE
from resample_kit.plugins.specs import ClassifierSpec
from resample_kit.preprocessing.pipeline import FeatureMatrices, View
from resample_kit.schema.categorical import CategoricalParser
from resample_kit.schema.frames import match_column_names
from resample_kit.schema.parsers import DatetimeParser, NumericParser
from resample_kit.schema.schema import Schema

DIRECTIONS = {"increasing": 1, "decreasing": -1}
SKLEARN_PARAM = "monotonic_cst"


@dataclass(frozen=True)
class MonotoneConstraints:
    """The constraints of a search. An instance without any is false, and changes nothing."""

    directions: dict[str, str] = field(default_factory=dict)  # by column name
    positive_class: int = 1
    n_classes: int = 2

    def __bool__(self) -> bool:
        return bool(self.directions)

    @classmethod
    def from_argument(cls, monotone: object, dataset: Dataset) -> MonotoneConstraints:
        """Validate the `monotone` parameter of `SamplerSearchCV`."""
        if monotone is None:
            return cls()
        if not isinstance(monotone, Mapping):
            raise InputError(
                f"monotone must be a dict such as {{'age': 'increasing'}}; got {monotone!r}."
            )
        directions: dict[str, str] = {}
        for label, direction in monotone.items():
            name = _find_ordered_column(dataset.schema, str(label))
            if not (isinstance(direction, str) and direction in DIRECTIONS):
                raise InputError(
                    f"The direction of {name!r} must be 'increasing' or 'decreasing'; "
                    f"got {direction!r}."
                )
            if directions.setdefault(name, direction) != direction:
                raise InputError(f"Column {name!r} is both increasing and decreasing. Choose one.")
        return cls(dict(sorted(directions.items())), dataset.positive_class, len(dataset.classes))

    def select_portfolio(self, portfolio: list[ClassifierSpec]) -> list[ClassifierSpec]:
        """Return the learners that satisfy the constraints, with the additive model among them."""
        if not (self and portfolio):
            return portfolio
        return [ADDITIVE, *(spec for spec in portfolio if self.is_supported_by(spec))]

    def check_columns(self, schema: Schema) -> None:
        """Raise `InputError` unless each constrained column is an ordered feature of `schema`."""
        for name in self.directions:
            _find_ordered_column(schema, name)

    def check_classifiers(self, specs: list[ClassifierSpec]) -> None:
        """Raise `InputError` unless all of `specs` satisfy the constraints."""
        for spec in specs:
            if self and spec.view == "raw":
                option = format_option("--monotone", "monotone")
                raise InputError(
                    f"{spec.name} builds its own features, so {option} cannot constrain it. "
                    "Set the constraints on its final estimator, as in "
                    "HistGradientBoostingClassifier(monotonic_cst={'age': 1})."
                )
            if self and not self.is_supported_by(spec):
                choices = "auto or additive" if self.n_classes > 2 else "auto, additive, hgb or rf"
                raise InputError(
                    f"{spec.name} does not support monotone constraints with {self.n_classes} "
                    f"classes. Use {format_option('--classifier', 'the estimator')} {choices}."
                )

    def is_supported_by(self, spec: ClassifierSpec) -> bool:
        factory = getattr(spec.factory, "func", spec.factory)
        if factory is AdditiveClassifier:
            return True
        # Trees give every class the same direction, which does not constrain a softmax.
        has_parameter = factory is BoostedTrees or spec.has_parameter(SKLEARN_PARAM)
        return has_parameter and self.n_classes == 2 and spec.view not in ("sparse", "raw")

    def constrain_learner(
        self, learner: BaseEstimator, X: np.ndarray, train: FeatureMatrices, view: View
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Configure `learner` in place, and return its training matrix and fit parameters.

        Features derived from a constrained column are set to 0, so that the learner ignores them.
        """
        names = [parser.name for parser in train.pipeline.schema.parsers]
        signs = {names.index(name): DIRECTIONS[value] for name, value in self.directions.items()}
        directions = np.zeros(X.shape[1], dtype=int)
        for column, feature_index in enumerate(_list_leading_features(train, view)):
            directions[column] = signs.get(feature_index, 0)
        is_derived = _find_dependent_columns(train, view, list(signs)) & (directions == 0)
        X = np.where(is_derived, X.dtype.type(0), X)

        # The positive class's probability increases if its score does and no other score does.
        scored_classes = np.arange(self.n_classes) if self.n_classes > 2 else np.array([1])
        score_directions = np.outer(
            np.where(scored_classes == self.positive_class, 1, -1), directions
        )
        if isinstance(learner, AdditiveClassifier | BoostedTrees):
            return X, {"monotone_directions": score_directions}
        if learner.get_params()[SKLEARN_PARAM] is not None:
            raise InputError(f"Specify either monotone or {SKLEARN_PARAM}, not both")
        learner.set_params(**{SKLEARN_PARAM: score_directions[0]})
        return X, {}


def _find_ordered_column(schema: Schema, label: str) -> str:
    """Return the name of the feature `label`, or raise `InputError` if its values have no order."""
    if not (matches := match_column_names(schema.column_types, [label])):
        raise make_unknown_name_error("column", label, schema.column_types)
    name = str(matches[label])
    match [parser for parser in schema.parsers if parser.name == name]:
        case [
            NumericParser() | DatetimeParser(cyclic_only=False) | CategoricalParser(is_boolean=True)
        ]:
            return name
        case [] | [DatetimeParser()]:
            options = format_option(
                "--kind, --group none or --time none", "kinds, group=False or time=False"
            )
            raise InputError(
                f"Column {name!r} cannot be monotone, because the model does not use its values: "
                "it is an id, or an ignored, group, time or weight column. Remove the constraint, "
                f"or override the detection with {options}."
            )
    option = format_option(f"--kind {name}=number", f"kinds={{{name!r}: 'number'}}")
    raise InputError(
        f"Column {name!r} cannot be monotone, because its type is {schema.column_types[name]}, "
        f"which has no order. Encode it as numbers, and pass {option}."
    )


def _list_leading_features(train: FeatureMatrices, view: View) -> list[int]:
    """Return the features of which the first columns of `view` are increasing functions.

    Those that the screening of a wide table excluded are absent, and need no constraint.
    """
    if view != "matrix":
        return train.pipeline.raw_indices
    assert train.pipeline.matrix_encoder is not None
    return train.pipeline.matrix_encoder.scalar_indices.tolist()


def _find_dependent_columns(
    train: FeatureMatrices, view: View, feature_indices: list[int]
) -> np.ndarray:
    """Return the mask of the columns of `view` that change with the features, in any row.

    Observing the changes covers every kind of derived feature, with no list of them to maintain.
    """
    original = train.pipeline.transform(train.rows)[view]
    is_dependent = np.zeros(original.shape[1], dtype=bool)
    features = train.rows.values[:, feature_indices]
    for reduction in (np.fmin, np.fmax):
        values = train.rows.values.copy()
        values[:, feature_indices] = np.where(
            np.isnan(features), np.nan, reduction.reduce(features)
        )
        changed = train.pipeline.transform(replace(train.rows, values=values))[view]
        is_equal = (changed == original) | (np.isnan(changed) & np.isnan(original))
        is_dependent |= ~is_equal.all(axis=0)
    return is_dependent
