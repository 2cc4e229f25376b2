"""Whether decision rules and model comparisons are as accurate as they claim, in simulation.

The true probability of every row is known, so each result is compared with its true value on many
new rows. There are three studies:

- `thresholds`: whether a target recall, precision, flag rate or constant cost is met.
- `row-costs`: the cost of a rule with a cost column, against the best rule on the same
  probabilities.
- `paired`: how often the interval of `evaluate(against=...)` covers the true difference.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from public_tables import build_parser, save_results
from scipy.special import expit
from sklearn import metrics
from sklearn.isotonic import IsotonicRegression

from resample_kit import ResampleKitWarning, SamplerSearchCV
from resample_kit.model import Model
from resample_kit.monitoring.batches import Batch, BatchReader
from resample_kit.monitoring.challenger import Comparator

type Record = dict[str, Any]

NEW_ROW_COUNT, POPULATION_ROW_COUNT = 60_000, 400_000
FIRST_SEED, NEW_ROW_SEED_OFFSET = 1000, 10**6
TARGETS = {"recall": (0.5, 0.9), "precision": (0.3, 0.5), "flag_rate": (0.02, 0.2)}
COST_RATIOS = (2, 10, 50, 500)
FALSE_ALARM_COSTS = (20, 200)  # beside a median amount of about 400
AUTO_RUN_DIVISOR = 5  # `auto` is slower, so it gets fewer runs


@dataclass(frozen=True)
class Case:
    row_count: int
    intercept: float
    is_nonlinear: bool
    classifier: str

    def make_rows(self, seed: int, row_count: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Return the features, the labels and each row's true probability."""
        x = np.random.default_rng(seed).normal(size=(row_count, 6)).T
        log_odds = self.intercept + 1.6 * x[0] - x[1] + 0.7 * x[2]
        probabilities = expit(log_odds + self.is_nonlinear * (x[0] * x[3] + 0.5 * x[4] ** 2))
        y = np.random.default_rng([seed, 1]).random(row_count) < probabilities
        return pd.DataFrame(x.T, columns=list("abcdef")), y, probabilities

    def make_loans(self, seed: int, row_count: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """Return `make_rows` with a log-normal amount that is correlated with the risk."""
        X, y, probabilities = self.make_rows(seed, row_count)
        amount = np.exp(6 + 0.4 * X["c"] + 0.9 * X.pop("f")).round(2)
        return X.assign(amount=amount), y, probabilities

    def fit_model(self, X: pd.DataFrame, y: np.ndarray, **options: Any) -> Model:
        options |= {"n_trials": 1, "n_jobs": 1, "group": False, "time": False}
        return SamplerSearchCV(self.classifier, ["none"], **options).fit(X, y).model_

    def list_seeds(self, run_count: int) -> range:
        divisor = AUTO_RUN_DIVISOR if self.classifier == "auto" else 1
        return range(FIRST_SEED, FIRST_SEED + max(run_count // divisor, 1))


CASES = {
    "few-positives": Case(600, -4.6, is_nonlinear=False, classifier="logreg"),
    "linear": Case(3_000, -4.0, is_nonlinear=False, classifier="logreg"),
    "misspecified": Case(3_000, -4.6, is_nonlinear=True, classifier="logreg"),
    "ensemble": Case(2_000, -4.6, is_nonlinear=True, classifier="auto"),
}


def compute_expected_cost(
    is_flagged: np.ndarray, probabilities: np.ndarray, miss_cost: Any, false_alarm_cost: float
) -> float:
    costs = np.where(is_flagged, (1 - probabilities) * false_alarm_cost, probabilities * miss_cost)
    return float(costs.sum())


def compute_best_cutoff_cost(
    scores: np.ndarray, probabilities: np.ndarray, miss_cost: Any, false_alarm_cost: float
) -> float:
    """Return the lowest expected cost of any threshold on `scores`."""
    increments = (1 - probabilities) * false_alarm_cost - probabilities * miss_cost
    best_increment = min(increments[np.argsort(-scores)].cumsum().min(), 0)
    return float((probabilities * miss_cost).sum() + best_increment)


def simulate_thresholds(case: Case, seed: int) -> Iterator[Record]:
    X, y, _ = case.make_rows(seed, case.row_count)
    model = case.fit_model(X, y)
    X, _, probabilities = case.make_rows(seed + NEW_ROW_SEED_OFFSET, NEW_ROW_COUNT)
    predicted = model.predict_proba(X)[:, 1]
    for criterion, targets in TARGETS.items():
        for target in targets:
            point = model.with_rule(**{criterion: target}).operating_point()
            is_flagged = predicted > point.threshold
            true_positives = probabilities[is_flagged].sum()
            true_negatives = (1 - probabilities[~is_flagged]).sum()
            true_values = {
                "recall": true_positives / probabilities.sum(),
                "precision": true_positives / max(is_flagged.sum(), 1),
                "flag_rate": is_flagged.mean(),
                "specificity": true_negatives / (1 - probabilities).sum(),
                "npv": true_negatives / max((~is_flagged).sum(), 1),
            }
            record = {"rule": criterion, "target": target, "positives": y.sum()}
            record |= {"reached": point.reached, "true": true_values[criterion]}
            for name, value in true_values.items():
                interval = getattr(point, name)
                record[f"covers_{name}"] = interval.low <= value <= interval.high
            yield record
    for ratio in COST_RATIOS:
        is_flagged = predicted > model.with_rule(miss_cost=ratio).threshold_
        cost = compute_expected_cost(is_flagged, probabilities, ratio, 1)
        excess = cost / compute_best_cutoff_cost(predicted, probabilities, ratio, 1) - 1
        yield {"rule": "miss_cost", "target": ratio, "positives": y.sum(), "excess_cost": excess}


def simulate_row_costs(case: Case, seed: int) -> Iterator[Record]:
    """Compare with the better of two oracles, both of which know the new rows' true probabilities.

    One recalibrates the model's probabilities by isotonic regression. The other takes the best
    threshold on the expected saving.
    """
    X, y, _ = case.make_loans(seed, case.row_count)
    model = case.fit_model(X, y)
    X, _, probabilities = case.make_loans(seed + NEW_ROW_SEED_OFFSET, NEW_ROW_COUNT)
    predicted, amount = model.predict_proba(X)[:, 1], X["amount"].to_numpy()
    calibrated = IsotonicRegression().fit_transform(predicted, probabilities)
    for fee in FALSE_ALARM_COSTS:
        is_flagged = model.with_rule(miss_cost="amount", false_alarm_cost=fee).predict(X)
        cost = compute_expected_cost(is_flagged, probabilities, amount, fee)
        oracle_flags = calibrated * amount > (1 - calibrated) * fee
        savings = predicted * amount - (1 - predicted) * fee
        best_cost = min(
            compute_expected_cost(oracle_flags, probabilities, amount, fee),
            compute_best_cutoff_cost(savings, probabilities, amount, fee),
        )
        single_threshold_cost = compute_best_cutoff_cost(predicted, probabilities, amount, fee)
        yield {
            "rule": "false_alarm_cost",
            "target": fee,
            "positives": y.sum(),
            "excess_cost": cost / best_cost - 1,
            "within_3_percent": cost <= 1.03 * best_cost,
            "saving_over_best_threshold": 1 - cost / single_threshold_cost,
        }


def compute_true_scores(model: Model, X: pd.DataFrame, probabilities: np.ndarray) -> pd.Series:
    """Score each row as both a positive and a negative one, weighted by its true probability."""
    is_flagged, predicted = model.predict(X), model.predict_proba(X)[:, 1]
    y, y_pred, scores = np.repeat([True, False], len(X)), *np.tile([is_flagged, predicted], 2)
    weights = {"sample_weight": np.append(probabilities, 1 - probabilities)}
    (npv, precision), (specificity, recall), (_, f1), _ = metrics.precision_recall_fscore_support(
        y, y_pred > 0, **weights
    )
    cost = compute_expected_cost(is_flagged, probabilities, X["amount"], FALSE_ALARM_COSTS[0])
    return pd.Series(
        {
            "g-mean": np.sqrt(recall * specificity),
            "f1": f1,
            "roc-auc": metrics.roc_auc_score(y, scores, **weights),
            "average-precision": metrics.average_precision_score(y, scores, **weights),
            "recall": recall,
            "specificity": specificity,
            "precision": precision,
            "npv": npv,
            "brier": metrics.brier_score_loss(y, scores, **weights),
            "cost": cost / len(X),
        }
    )


def simulate_paired_intervals(sample_count: int) -> Iterator[Record]:
    """Evaluate pairs of fixed models on `sample_count` new samples each."""
    case = CASES["misspecified"]
    rule = {"miss_cost": "amount", "false_alarm_cost": FALSE_ALARM_COSTS[0]}
    X, y, _ = case.make_loans(FIRST_SEED, case.row_count)
    X_later, y_later, _ = case.make_loans(FIRST_SEED + 1, case.row_count)
    model = case.fit_model(X, y, rule=rule)
    others = {
        "retrained": (case.fit_model(X_later, y_later, rule=rule), 3_000),
        "fewer-columns": (case.fit_model(X.drop(columns="b"), y), 400),
        "ensemble": (CASES["ensemble"].fit_model(X, y, rule=rule), 1_500),
    }
    X, _, probabilities = case.make_loans(NEW_ROW_SEED_OFFSET, POPULATION_ROW_COUNT)
    true_scores = compute_true_scores(model, X, probabilities)
    for name, (other, row_count) in others.items():
        true_differences = true_scores - compute_true_scores(other, X, probabilities)
        true_differences["cost"] *= row_count
        # This is the comparison in `Model.evaluate`, without the slower remainder of its report.
        predictor = model.make_predictor()
        comparator = Comparator.from_predictors(predictor, other.make_predictor())
        for seed in range(sample_count):
            X_new, y_new, _ = case.make_loans(NEW_ROW_SEED_OFFSET + 1 + seed, row_count)
            reader = BatchReader(
                model=predictor, comparator=comparator, profile=model.profile, breakdown_columns=()
            )
            [sample] = reader.iter_samples([Batch(X_new, y_new)])
            differences = comparator.estimate_differences(sample, model.rule, model.metric, 1.0)
            yield {"against": name, "rows": row_count, "positives": y_new.sum()} | {
                metric: differences[metric].low <= value <= differences[metric].high
                for metric, value in true_differences.items()
            }


def average_runs(records: list[Record], keys: list[str]) -> pd.DataFrame:
    groups = pd.DataFrame(records).set_index(keys).astype(float).groupby(keys, sort=False)
    means = groups.mean().assign(runs=groups.size())
    if "true" in means:
        means["true_error"] = groups["true"].sem()
    return means.reset_index()


def main() -> None:
    simulations = {"thresholds": simulate_thresholds, "row-costs": simulate_row_costs}
    parser = build_parser(__doc__)
    studies = [*simulations, "paired"]
    parser.add_argument("studies", nargs="*", choices=studies, help="by default, all")
    parser.add_argument("--runs", type=int, default=100, help="tables per case; fewer for auto")
    parser.add_argument("--samples", type=int, default=400, help="samples per pair of models")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ResampleKitWarning)
    for study in arguments.studies or studies:
        if study == "paired":
            means = average_runs([*simulate_paired_intervals(arguments.samples)], ["against"])
        else:
            records = [
                {"case": name} | record
                for name, case in CASES.items()
                for seed in case.list_seeds(arguments.runs)
                for record in simulations[study](case, seed)
            ]
            means = average_runs(records, ["case", "rule", "target"])
        print(f"\n{study}\n{means.round(4).to_string(index=False)}", flush=True)
        save_results(means, f"decisions_{study.replace('-', '_')}")


if __name__ == "__main__":
    main()
