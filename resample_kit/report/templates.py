"""The Jinja environment of the report, which escapes all user-supplied text."""

from collections.abc import Iterable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from resample_kit.report import decision_summary, style, summary
from resample_kit.report.chart import Axis
from resample_kit.schema.column_types import EXCLUDED_TYPES
from resample_kit.utils.text import escape_unprintable, format_params, truncate_text


def render_template(name: str, **variables: object) -> str:
    return _get_environment().get_template(name).render(variables)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("resample_kit", "report"),
        autoescape=True,
        finalize=_escape_value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # each template is rendered once
    )
    environment.filters.update(
        format_params=format_params,
        format_score=_format_score,
        format_integer="{:,}".format,
        truncate_text=truncate_text,
    )
    environment.globals.update(
        colors=style,
        summary=summary,
        decision_summary=decision_summary,
        make_interval_axis=_make_interval_axis,
        excluded_types=EXCLUDED_TYPES,
    )
    return environment


def _escape_value(value: object) -> str:
    return value if isinstance(value, Markup) else escape_unprintable(value)


def _format_score(score: float | None) -> str:
    return "-" if score is None else f"{score:z.3f}"


def _make_interval_axis(intervals: Iterable[object], extra_values: Iterable[float]) -> Axis:
    """Return an axis that spans `extra_values` and the bounds and estimates of `intervals`."""
    names = ("low", "estimate", "high")
    values = [getattr(interval, name, None) for interval in intervals for name in names]
    known_values = [value for value in values if value is not None]
    return Axis.from_values("score", [*known_values, *extra_values])
