"""Records of the statistics that a model keeps about its training table."""

from typing import Any

from resample_kit.serialization.field_types import (
    Array,
    Boolean,
    Float,
    ListOf,
    Object,
    Optional,
    Record,
    String,
    TupleOf,
    require,
    require_sorted,
)


def _check_bins(bins: Any) -> None:
    require_sorted(bins.keys, "keys")


def _check_profile(profile: Any) -> None:
    for bins, distribution in zip(profile.bins, profile.column_distributions, strict=True):
        require(len(distribution.fractions) == bins.bin_count, "fractions must match the bins")


def _check_subgroups(subgroups: Any) -> None:
    require_sorted(subgroups.probability_edges, "probability_edges")
    for bins, statistics in zip(subgroups.bins, subgroups.statistics, strict=True):
        shape = bins.bin_count, 2, len(subgroups.probability_edges) - 1
        require(statistics.histogram.shape == shape, f"a histogram must have shape {shape}")


RECORDS = [
    Record(
        "bins",
        "resample_kit.inspection.bins:Bins",
        {
            "column": String(),
            "keys": Array("fi", "keys"),
            "key_names": ListOf(String(), "keys"),
            "is_ordered": Boolean(),
            "is_high_cardinality": Boolean(),
        },
        check=_check_bins,
    ),
    Record(
        "bin-distribution",
        "resample_kit.inspection.profile:BinDistribution",
        {
            "fractions": Array("f", None),
            "effective_row_count": Float(),
            "group_size": Float(),
            "intraclass_correlation": Float(),
        },
    ),
    Record(
        "training-profile",
        "resample_kit.inspection.profile:TrainingProfile",
        {
            "bins": ListOf(Object("bins"), "features"),
            "column_distributions": ListOf(Object("bin-distribution"), "features"),
            "class_distribution": Object("bin-distribution"),
            "background": Array("f", None, "features"),
            "time_columns": TupleOf(String()),
            "group_column": Optional(String()),
            "weight_column": Optional(String()),
            "is_weighted": Boolean(),
        },
        check=_check_profile,
    ),
    Record(
        "importances",
        "resample_kit.inspection.importances:Importances",
        {"column_names": ListOf(String(), "columns"), "estimates": Array("f", "columns", 3)},
    ),
    Record(
        "bin-statistics",
        "resample_kit.inspection.subgroups:BinStatistics",
        {
            "row_counts": Array("f", "bins"),
            "histogram": Array("f", "bins", 2, None),
            "squared_weights": Array("f", "bins", 2),
            "true_positives": Array("f", "bins"),
        },
    ),
    Record(
        "subgroup-statistics",
        "resample_kit.inspection.subgroups:SubgroupStatistics",
        {
            "bins": ListOf(Object("bins"), "columns"),
            "statistics": ListOf(Object("bin-statistics"), "columns"),
            "probability_edges": Array("f", None),
            "rule": Object("decision-rule"),
        },
        check=_check_subgroups,
    ),
]
