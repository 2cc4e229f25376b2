"""The one-sentence conclusion of an evaluation."""

from collections.abc import Sequence

import pandas as pd

from resample_kit.exceptions import format_values

MIN_CLASS_ROWS = 10  # positive rows, and negative rows


def derive_verdict(
    *,
    scores: pd.DataFrame,
    weak_subgroups: pd.DataFrame,
    drift_summary: str,
    breakdown_columns: Sequence[str],
    min_class_count: int,
    training_overlap: float,
) -> tuple[bool | None, str]:
    """Return `(holds, verdict)` of an `EvaluationReport` on labeled rows."""
    drift_clause = f", and {drift_summary}" if drift_summary else ""
    if scores["fell"].any():
        name, score = next(scores[scores["fell"]].iterrows())
        return False, f"The model no longer holds: {name} {_format_decrease(score)}{drift_clause}."
    if weak_subgroups["new"].any():
        subgroup = weak_subgroups.iloc[0]
        return False, (
            f"The model no longer holds {_format_condition(subgroup)}: "
            f"{subgroup['measure']} there {_format_decrease(subgroup)}{drift_clause}."
        )
    if training_overlap:
        return None, (
            f"These rows cannot test the model: {format_overlap(training_overlap)}, so its scores "
            "are too high. Evaluate it on new rows."
        )
    if min_class_count < MIN_CLASS_ROWS:
        return None, (
            f"There are too few rows to test whether the model still holds ({MIN_CLASS_ROWS} "
            f"positive and {MIN_CLASS_ROWS} negative rows are required){drift_clause}."
        )
    name, score = next(scores.iterrows())
    summary = f"{name} is {score['estimate']:.3f} ({score['low']:.3f} to {score['high']:.3f})"
    if scores["promised_low"].isna().all():
        return None, f"The model's {summary}, but it has no stored score to compare that with."
    if pd.notna(score["promised"]):
        summary += f" where {score['promised']:.3f} was expected"
    has_no_baseline = weak_subgroups["promised"].isna()
    requested = weak_subgroups[has_no_baseline & weak_subgroups["column"].isin(breakdown_columns)]
    if len(requested):
        condition = _format_condition(requested.iloc[0])
        summary += f", although it is significantly worse {condition}{drift_clause}"
    elif drift_summary:
        summary += f", although {drift_summary}"
    qualifier = ", within sampling error" if score["estimate"] < score["promised_low"] else ""
    return True, f"The model still holds{qualifier}: {summary}."


def derive_unlabeled_verdict(column_drift: pd.DataFrame | None) -> str:
    """Return the `verdict` of an `EvaluationReport` on rows without labels."""
    if column_drift is None:
        return (
            "Without labels there is nothing to check, because the model stores no column "
            "statistics. Give labels, or tune again."
        )
    summary = summarize_drift(column_drift) or "no column has drifted"
    return f"Without labels, only drift can be checked: {summary}."


def summarize_drift(
    column_drift: pd.DataFrame | None, class_drift: pd.DataFrame | None = None
) -> str:
    """Return a clause on the smallest drifted class and the drifted columns, or "" if none."""
    clauses = []
    if class_drift is not None and class_drift["new"].any():
        new_classes = class_drift[class_drift["new"]]
        clauses.append(
            f"{new_classes['share'].sum():.1%} of the rows have a new class, "
            f"{format_values(new_classes['class'], max_count=3)}, and are not scored"
        )
    elif class_drift is not None and class_drift["drifted"].any():
        smallest, *_ = class_drift[class_drift["drifted"]].sort_values("before").to_dict("records")
        clauses.append(
            f"the class {str(smallest['class'])!r} has changed from {smallest['before']:.1%} "
            f"to {smallest['share']:.1%} of the rows"
        )
    if column_drift is not None and len(column_drift):
        names = format_values(column_drift["column"], max_count=3)
        clauses.append(f"{names} {'has' if len(column_drift) == 1 else 'have'} drifted")
    return " and ".join(clauses)


def format_overlap(fraction: float) -> str:
    quantity = "they" if fraction > 0.95 else f"about {fraction:.0%} of them"
    return f"{quantity} are its own training rows"


def _format_decrease(score: pd.Series) -> str:
    return f"has fallen to {score['estimate']:.3f} from {score['promised']:.3f}"


def _format_condition(subgroup: pd.Series) -> str:
    return f"where {subgroup['column']!r} is {subgroup['value']}"
