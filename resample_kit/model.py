"""The fitted model that a search returns and exports."""

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from resample_kit.diagnostics import Diagnostic, emit_warnings
from resample_kit.ensemble.ensemble import Ensemble
from resample_kit.exceptions import InputError
from resample_kit.inspection.importances import Importances
from resample_kit.inspection.profile import TrainingProfile
from resample_kit.inspection.reasons import Explainer
from resample_kit.inspection.subgroups import (
    SUBGROUP_COLUMNS,
    SubgroupStatistics,
    select_weak_subgroups,
)
from resample_kit.metrics.bootstrap import CV_WIDTH_FACTOR, Estimate
from resample_kit.metrics.out_of_fold import OutOfFoldPredictions, OutOfFoldTargets
from resample_kit.metrics.predictions import Predictions
from resample_kit.metrics.scorecard import RULE_INDEPENDENT_METRICS, compute_scorecard
from resample_kit.metrics.scoring import Metric, Scoring, get_scoring_name, resolve_metric
from resample_kit.monitoring.batches import Batch, BatchReader
from resample_kit.monitoring.challenger import Comparator, Predictor
from resample_kit.monitoring.evaluation import (
    EvaluationReport,
    PerformanceBaseline,
    build_evaluation_report,
)
from resample_kit.monitoring.overlap import RowSketch
from resample_kit.schema.frames import to_series
from resample_kit.schema.labels import encode_labels
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.schema import Schema
from resample_kit.stored import Stored
from resample_kit.thresholds.costs import UNVALIDATED_COSTS_MESSAGE, RowCosts
from resample_kit.thresholds.curve import ThresholdCurve
from resample_kit.thresholds.objective import ThresholdObjective
from resample_kit.thresholds.operating_points import (
    OperatingPoint,
    convert_points_to_frame,
    estimate_operating_point,
    list_alternative_points,
)
from resample_kit.thresholds.positive_classes import change_positive_classes
from resample_kit.thresholds.rule import DecisionRule
from resample_kit.thresholds.tuner import (
    CrossValidatedTuner,
    ThresholdTuner,
    derive_rule_without_data,
    make_missing_out_of_fold_error,
)
lazy from resample_kit.deployment.coefficients import build_coefficient_table
lazy from resample_kit.deployment.export import export_model


class Model(Stored, ClassifierMixin, BaseEstimator):
    """A fitted classifier of raw rows, with calibrated probabilities and a decision rule.

    `predict_proba` is calibrated to the real class frequencies. `predict` applies the decision rule
    to those probabilities, so it need not return the most probable class.

    A model comes from `SamplerSearchCV.model_` or `resample_kit.load`, and cannot be refitted.

    Parameters
    ----------
    schema : Schema
        Parses raw rows.
    classes : ndarray of shape (n_classes,)
        The class labels.
    ensemble : Ensemble
        Computes the probabilities of parsed rows.
    rule : DecisionRule
        Maps probabilities to a class.
    scoring : str or callable
        The metric that was tuned. Predicting does not use it.
    out_of_fold : OutOfFoldPredictions, optional
        Cross-validated predictions, for tuning another rule and for the expected scores.
    profile : TrainingProfile, optional
        Column statistics, for `reasons` and for drift detection.
    importances : Importances, optional
        The source of `importances_`.
    subgroups : SubgroupStatistics, optional
        The source of `weak_subgroups_`.
    threshold_curve : ThresholdCurve, optional
        Out-of-fold probabilities under the final ensemble weights, for choosing a threshold.
    row_sketch : RowSketch, optional
        An aggregate of the training rows, by which `evaluate` recognizes them in bulk.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in the order of the columns of `predict_proba`.
    threshold_ : float or None
        `predict` returns the positive class where its probability is above this value. None if the
        rule weights more than two classes, or reads its costs from a column. With several positive
        classes, it applies to the sum of their probabilities.
    positive_classes_ : ndarray
        The labels that count as positive. With more than two classes, by default all but the
        majority class.
    coefficients_ : DataFrame or None
        The terms of the calibrated log-odds in the columns' units, with their odds ratios. None
        unless the model is additive or a binary logistic regression, without text columns.
    importances_ : DataFrame or None
        The permutation importance of each column, in descending order: the decrease in out-of-fold
        AUC (`importance`), with its 95% interval (`low`, `high`).
    weak_subgroups_ : DataFrame or None
        The categories and ranges in which out-of-fold recall or AUC is significantly lower than in
        the other rows: `column`, `value`, `rows`, `measure`, `estimate`, `low`, `high`, `overall`.
    """

    def __init__(
        self,
        *,
        schema: Schema,
        classes: np.ndarray,
        ensemble: Ensemble,
        rule: DecisionRule,
        scoring: Scoring,
        out_of_fold: OutOfFoldPredictions | None = None,
        profile: TrainingProfile | None = None,
        importances: Importances | None = None,
        subgroups: SubgroupStatistics | None = None,
        threshold_curve: ThresholdCurve | None = None,
        row_sketch: RowSketch | None = None,
    ) -> None:
        self.schema = schema
        self.classes = classes
        self.ensemble = ensemble
        self.rule = rule
        self.scoring = scoring
        self.out_of_fold = out_of_fold
        self.profile = profile
        self.importances = importances
        self.subgroups = subgroups
        self.threshold_curve = threshold_curve
        self.row_sketch = row_sketch

    @property
    def classes_(self) -> np.ndarray:
        return self.classes

    @property
    def threshold_(self) -> float | None:
        return self.rule.threshold

    @property
    def coefficients_(self) -> pd.DataFrame | None:
        return self.get_coefficients()

    @property
    def positive_classes_(self) -> np.ndarray:
        return self.classes[self.rule.positive_mask]

    @property
    def importances_(self) -> pd.DataFrame | None:
        return None if self.importances is None else self.importances.to_frame()

    @property
    def weak_subgroups_(self) -> pd.DataFrame | None:
        scores = self.get_subgroup_scores()
        return None if scores is None else select_weak_subgroups(scores)[SUBGROUP_COLUMNS]

    def fit(self, X: object, y: ArrayLike) -> NoReturn:
        """Raise `TypeError`, because a model cannot be refitted."""
        raise TypeError("An exported model cannot be refitted. Use SamplerSearchCV to fit a model.")

    def predict(self, X: object) -> np.ndarray:
        """Predict the class of each row with the decision rule.

        Parameters
        ----------
        X : DataFrame, array-like, sparse matrix, dict or list of dict
            Raw rows with the training columns. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        return self.classes[self.predict_parsed(self.parse_input(X)).y_pred]

    def predict_proba(self, X: object) -> np.ndarray:
        """Predict calibrated class probabilities.

        Parameters
        ----------
        X : DataFrame, array-like, sparse matrix, dict or list of dict
            Raw rows, as for `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, with the columns in the order of `classes_`.
        """
        return self.predict_parsed(self.parse_input(X)).probabilities.T

    def score(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the metric that was tuned.

        Parameters
        ----------
        X : DataFrame, array-like, sparse matrix, dict or list of dict
            Raw rows, as for `predict`.
        y : array-like of shape (n_rows,)
            The true labels. Rows with a missing label are excluded.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row.

        Returns
        -------
        float
            The score.
        """
        table, codes = self.parse_input(X), encode_labels(y).map_to_classes(self.classes)
        lengths = {"X": len(table), "y": len(codes)}
        weight = None
        if sample_weight is not None:
            weight = np.asarray(to_series(sample_weight, "sample_weight"), dtype=float)
            lengths["sample_weight"] = len(weight)
        if len(set(lengths.values())) > 1:
            received = ", ".join(f"{length:,} in {name}" for name, length in lengths.items())
            raise InputError(f"The arguments must have the same number of rows; got {received}.")
        is_labeled = codes >= 0
        targets = OutOfFoldTargets.from_labels(codes, weight).take(is_labeled)
        return self.metric.score(targets, self.predict_parsed(table.take(is_labeled)))

    def with_rule(self, *, positive: Hashable = None, **rule: float | Scoring) -> Self:
        """Return a copy with another decision rule and the same probabilities.

        If the target is unattainable, this warns and uses the nearest attainable value.

        Parameters
        ----------
        positive : label or "any", optional
            The new positive class, or "any" for every class but the majority. Without `rule`, the
            current objective is applied to it.
        **rule
            Exactly one of:

            - `recall`: the minimum recall (sensitivity) of the positive class.
            - `precision`: its minimum precision (positive predictive value).
            - `flag_rate`: the fraction of rows to predict positive.
            - `miss_cost`, `false_alarm_cost` or both: the cost of a false negative and of a false
              positive. Each is a number or the name of a numeric feature, and is 1 by default.
            - `threshold`: the probability above which to predict the positive class.
            - `metric`: the name of a metric, or a scorer, to maximize.

        Returns
        -------
        Model
            The copy. This model is unchanged.
        """
        objective = ThresholdObjective.from_rule(rule) if rule or positive is None else None
        model = self.with_objective(objective, positive=positive)
        emit_warnings(model.rule.diagnose_objective())
        return model

    def operating_point(self) -> OperatingPoint:
        """Estimate the performance of `predict` on new rows, for the positive class.

        Returns
        -------
        OperatingPoint
            The rule and its threshold, with the expected recall, precision and flag rate.
        """
        if not self.rule.is_validated:
            raise InputError(UNVALIDATED_COSTS_MESSAGE)
        return estimate_operating_point(self._make_tuner())

    def operating_points(self) -> pd.DataFrame:
        """Estimate the performance of several alternative decision rules.

        Returns
        -------
        DataFrame
            One row per attainable rule, in descending order of threshold: `rule`, `value`,
            `threshold`, then `recall`, `precision` and `flag_rate`, each with `_low` and `_high`,
            and the counts per 1,000 rows.
        """
        return convert_points_to_frame(self.list_operating_points())

    def reasons(self, X: object, count: int = 3) -> pd.DataFrame:
        """Explain each row's prediction by its values with the largest Shapley contributions.

        The explained class is the predicted one. With two classes, it is also the positive class
        for any row whose probability is above the base rate.

        Parameters
        ----------
        X : DataFrame, array-like, sparse matrix, dict or list of dict
            Raw rows, as for `predict`.
        count : int, default=3
            The number of reasons per row.

        Returns
        -------
        DataFrame of shape (n_rows, count)
            The columns `reason_1`, `reason_2` and so on, with strings such as
            "age = 71 (towards ill)". It has the index of `X` if that is a pandas data frame.
        """
        table, explainer = self.parse_input(X), self.make_explainer()
        reasons = explainer.explain_rows(
            X,
            table,
            indices=np.arange(len(table)),
            explained_classes=explainer.select_classes(self.predict_parsed(table)),
            count=count,
        )
        return reasons.set_axis(X.index) if isinstance(X, pd.DataFrame) else reasons

    def evaluate(
        self,
        X: object,
        y: ArrayLike | None = None,
        *,
        by: Hashable | Sequence[Hashable] = (),
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        against: Model | None = None,
    ) -> EvaluationReport:
        """Test new rows for drift and, given labels, for scores below the expected ones.

        Parameters
        ----------
        X : DataFrame, array-like, sparse matrix, dict or list of dict
            Raw rows that the model was not fitted on.
        y : array-like of shape (n_rows,), optional
            The true labels. Rows without a label are used only for drift detection.
        by : str or list of str, optional
            Columns of `X` to break the scores down by. They need not be features.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row. By default, the weight column that was used in tuning.
        groups : array-like of shape (n_rows,), optional
            Equal for rows that are not independent. By default, the group column that was used in
            tuning.
        against : Model, optional
            Another model of the same target. The report's `difference` has this model's scores
            minus those of `against`, with paired 95% intervals.

        Returns
        -------
        EvaluationReport
            The verdict, and tables of scores, calibration, subgroups and drift.
        """
        if not isinstance(by, list | tuple):
            by = [] if by is None else [by]
        report = self.evaluate_batches([Batch(X, y, sample_weight, groups)], by, against=against)
        emit_warnings(Diagnostic("evaluation-input", message) for message in report.notices)
        return report

    def get_coefficients(self, data: object = None) -> pd.DataFrame | None:
        """Return `coefficients_`, with the names of the categories that are stored as hashes.

        Parameters
        ----------
        data : DataFrame, optional
            The training rows, which supply those names.

        Returns
        -------
        DataFrame or None
            As `coefficients_`.
        """
        return build_coefficient_table(self.ensemble, self.classes, self.rule.positive_class, data)

    def export(self, path: str | PathLike[str], data: object = None) -> Path:
        """Write the model, with its preprocessing and decision rule, to one file.

        - ".zip" is an archive that `resample_kit.load(path, allow_pickle=False)` reads without
          running code from the file. A custom scorer is omitted with a warning.
        - ".onnx" has one input per column, and requires the `onnx` extra.
        - ".sql" is a query of the table `input`, for an additive or logistic model.

        Parameters
        ----------
        path : str or path-like
            The output file, whose suffix selects the format. An existing file is replaced.
        data : DataFrame, optional
            The training rows. ONNX and SQL need the category names that the model stores only as
            hashes. A warning lists the columns whose names the file discloses.

        Returns
        -------
        Path
            The file that was written.

        Raises
        ------
        InputError
            If the suffix is unsupported, or the format cannot represent a column or a classifier.
        """
        export_model(self, Path(path), data)
        return Path(path)

    # The members below are for use within this package. A subclass may override `predict_parsed`
    # and `get_expected_scores`: all predictions and expected scores come from those two.

    @property
    def metric(self) -> Metric:
        """The tuned metric. Resolving it calls a custom scorer, which `metric_name` does not."""
        return resolve_metric(self.scoring, self.classes, self.rule.positive_class)

    @property
    def metric_name(self) -> str:
        return get_scoring_name(self.scoring)

    def parse_input(self, X: object) -> ParsedTable:
        """Return `X` parsed by the schema, and emit its diagnostics as warnings."""
        table = self.schema.transform(X)
        emit_warnings([*table.diagnostics, *self.rule.diagnose_costs(table, self.schema)])
        return table

    def predict_parsed(self, table: ParsedTable) -> Predictions:
        return self.rule.make_predictions(self.ensemble.predict_log_probabilities(table), table)

    def get_out_of_fold(self) -> OutOfFoldPredictions:
        """Return `out_of_fold`, or raise `InputError` if the model has none."""
        if self.out_of_fold is None:
            raise make_missing_out_of_fold_error()
        return self.out_of_fold

    def get_expected_scores(self) -> dict[str, Estimate]:
        """Return the expected value of each metric on new rows."""
        out_of_fold = self.get_out_of_fold()
        scores = compute_scorecard(
            out_of_fold.targets,
            out_of_fold.predictions,
            self.metric,
            CV_WIDTH_FACTOR,
            self.rule.positive_mask,
        )
        if self.rule.is_validated:
            return scores
        return {name: scores[name] for name in scores if name in RULE_INDEPENDENT_METRICS}

    def get_subgroup_scores(self) -> pd.DataFrame | None:
        """Return the out-of-fold recall and AUC of every subgroup, under the current rule."""
        if self.subgroups is None:
            return None
        return self.subgroups.compute_scores_for_rule(self.rule, self.get_out_of_fold())

    def with_objective(
        self,
        objective: ThresholdObjective | None,
        *,
        positive: Hashable = None,
        out_of_fold_table: ParsedTable | None = None,
    ) -> Self:
        """Return a copy with the rule for `objective`, and with its out-of-fold predictions.

        None keeps the current objective. Validating cost columns requires `out_of_fold_table`, the
        features of the out-of-fold rows.
        """
        objective = objective or self.rule.objective or ThresholdObjective("metric", self.scoring)
        model = copy(self)
        if positive is not None:
            targets = self.get_out_of_fold().targets
            model.rule = change_positive_classes(
                self.rule, positive, self.classes, targets, self.metric
            )
            if not np.array_equal(model.rule.positive_mask, self.rule.positive_mask):
                model.subgroups = model.threshold_curve = None  # they describe the former classes
        if self.out_of_fold is None:
            model.rule = derive_rule_without_data(self.rule, objective)
            return model
        tuner, predictions = model._make_tuner(), self.out_of_fold.predictions
        model.rule = tuner.fit_rule(objective)
        if objective.cost_columns:
            assert self.profile is not None  # only a model without `out_of_fold` lacks it
            costs = RowCosts.from_objective(objective, self.schema, self.profile.background)
            costs = replace(costs, is_validated=out_of_fold_table is not None)
            model.rule = replace(model.rule, costs=costs)
            if costs.is_validated:  # nothing was fitted, so there is nothing to cross-validate
                scores = predictions.log_probabilities
                predictions = model.rule.make_predictions(scores, out_of_fold_table)
        else:
            predictions = CrossValidatedTuner(tuner).predict_out_of_fold(objective)
        model.out_of_fold = OutOfFoldPredictions(self.out_of_fold.targets, predictions)
        return model

    def list_operating_points(self) -> list[OperatingPoint]:
        return list_alternative_points(self._make_tuner())

    def make_explainer(self) -> Explainer:
        if self.profile is None:
            raise InputError(
                "Reasons require column statistics, and the model stores none. Tune again."
            )
        return Explainer(
            schema=self.schema,
            classes=self.classes,
            positive_class=self.rule.positive_class,
            ensemble=self.ensemble,
            profile=self.profile,
            importances=self.importances,
        )

    def evaluate_batches(
        self, batches: Iterable[Batch], by: Sequence[Hashable] = (), *, against: Model | None = None
    ) -> EvaluationReport:
        """Return `evaluate` of all `batches`, in bounded memory and without warnings."""
        predictor, comparator = self.make_predictor(), None
        if against is not None:
            if not isinstance(other := getattr(against, "model_", against), Model):
                raise InputError(
                    f"against must be a model from resample_kit.load; got {type(against).__name__}."
                )
            comparator = Comparator.from_predictors(predictor, other.make_predictor())
        reader = BatchReader(
            model=predictor,
            comparator=comparator,
            profile=self.profile,
            breakdown_columns=by,
        )
        return build_evaluation_report(reader, batches, self._make_baseline)

    def make_predictor(self) -> Predictor:
        return Predictor(
            schema=self.schema,
            classes=self.classes,
            rule=self.rule,
            predict_parsed=self.predict_parsed,
            row_sketch=self.row_sketch,
        )

    def _make_baseline(self) -> PerformanceBaseline:
        return PerformanceBaseline(
            metric=self.metric,
            scores=self.get_expected_scores(),
            subgroup_scores=self.get_subgroup_scores(),
            out_of_fold=self.out_of_fold,
        )

    def _make_tuner(self) -> ThresholdTuner:
        return ThresholdTuner(
            classes=self.classes,
            scoring=self.scoring,
            current_rule=self.rule,
            out_of_fold=self.get_out_of_fold(),
            threshold_curve=self.threshold_curve,
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"Model({', '.join(type(learner).__name__ for learner in self.ensemble.learners)})"
