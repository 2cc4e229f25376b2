"""The AUC that is lost by keeping row values and exact label counts out of a model.

Three learners of the portfolio are fitted on stratified 70/30 splits of the larger tables, with the
protections and with them patched out. The score is the AUC of the sum of their log-odds.

python studies/anonymity_cost.py [--data DIRECTORY] [--only NAME...] [--max-rows N] [--splits N]
"""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd
from public_tables import build_parser, publish_results
from rdatasets_tables import SOURCES, fetch_table
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedShuffleSplit

from resample_kit.classifiers.boosting import BoostedTrees
from resample_kit.classifiers.forest import Forest
from resample_kit.classifiers.linear import SparseLinear
from resample_kit.preprocessing.pipeline import FeaturePipeline
from resample_kit.preprocessing.training_set import TrainingSet
from resample_kit.schema.parsed_table import ParsedTable
from resample_kit.schema.schema import Schema

# The replacement that disables each protection, by its path in `resample_kit.preprocessing`.
UNPROTECTED = {
    "pipeline.snap_to_grid": lambda column: column,
    "target_encoding.Vocabulary.anonymize": lambda vocabulary, codes, **_: (vocabulary, codes),
    "target_encoding._omit_one_row_per_code": lambda codes: np.ones(len(codes), dtype=bool),
}


def score_split(
    schema: Schema, rows: ParsedTable, y: np.ndarray, train: np.ndarray, test: np.ndarray
) -> float:
    training_set = TrainingSet.from_rows(rows.take(train), y[train], None, np.arange(len(train)))
    train_views = FeaturePipeline(schema).fit_transform(training_set, ["sparse", "trees"])
    test_views = train_views.pipeline.transform(rows.take(test))
    learners = [
        (SparseLinear(C=0.3, random_state=0), "sparse"),
        (BoostedTrees(leaves=15, rounds=90, random_state=0), "trees"),
        (Forest(n_trees=40, min_leaf=2, random_state=0), "trees"),
    ]
    log_odds = sum(
        learner.fit(train_views[view], y[train]).decision_function(test_views[view])
        for learner, view in learners
    )
    return roc_auc_score(y[test], log_odds)


def score_table(table: pd.DataFrame, n_splits: int) -> dict[str, float]:
    (schema, rows), y = Schema.fit_transform(table.iloc[:, :-1]), table.iloc[:, -1].to_numpy()
    splits = list(StratifiedShuffleSplit(n_splits, test_size=0.3, random_state=0).split(y, y))
    protected = np.mean([score_split(schema, rows, y, *split) for split in splits])
    with ExitStack() as patches:
        for path, replacement in UNPROTECTED.items():
            patches.enter_context(patch(f"resample_kit.preprocessing.{path}", replacement))
        unprotected = np.mean([score_split(schema, rows, y, *split) for split in splits])
    return {"protected": protected, "unprotected": unprotected, "cost": unprotected - protected}


def main() -> None:
    parser = build_parser(__doc__, list(SOURCES))
    parser.add_argument("--max-rows", type=int, default=30_000)
    parser.add_argument("--splits", type=int, default=2)
    arguments, records = parser.parse_args(), []
    for name in arguments.only or SOURCES:
        table = fetch_table(name, arguments.data)
        table = table.sample(min(len(table), arguments.max_rows), random_state=0)
        records.append({"table": name, "rows": len(table), **score_table(table, arguments.splits)})
    results = pd.DataFrame(records)
    publish_results(results, "anonymity_cost", arguments)
    print(f"\nMean cost: {results['cost'].mean():.4f}")


if __name__ == "__main__":
    main()
