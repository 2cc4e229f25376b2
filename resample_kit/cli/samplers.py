"""`resample-kit samplers`"""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from typing import Any

import click
lazy from rich.table import Table

from resample_kit.cli.terminal import make_console, make_table
from resample_kit.utils.text import escape_unprintable
lazy from resample_kit.plugins.registry import Registry, SpecCatalog
lazy from resample_kit.plugins.spaces import format_distribution
lazy from resample_kit.plugins.specs import (
    NO_RESAMPLING,
    TYPICAL_SHAPE,
    ClassifierSpec,
    SamplerSpec,
)

LIMIT_TEMPLATES = {
    "max_rows": "up to {:,} rows",
    "max_classes": "up to {} classes",
    "min_class_rows": "{}+ rows per class",
}


@dataclass(frozen=True)
class _SpecSummary:
    """A sampler or a classifier. The fields are the keys that `--json` prints."""

    name: str
    provider: str
    version: str
    kind: str
    default: bool
    space: dict[str, str]
    limits: dict[str, int]
    view: str | None  # None for a sampler

    def to_json(self) -> dict[str, object]:
        content = asdict(self)
        if self.view is None:
            del content["view"]
        return content


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def samplers(as_json: bool) -> None:
    """List the samplers, the classifiers and any broken plugins."""
    with redirect_stdout(sys.stderr):  # a plugin may print while it loads
        registry = Registry()
        sampler_summaries = _summarize_specs(registry.samplers)
        classifier_summaries = _summarize_specs(registry.classifiers)
    if as_json:
        content = {
            "samplers": [summary.to_json() for summary in sampler_summaries],
            "classifiers": [summary.to_json() for summary in classifier_summaries],
            "broken": [asdict(plugin) for plugin in registry.broken_plugins],
        }
        click.echo(json.dumps(content, indent=2))
        return
    console = make_console()
    console.print(_make_spec_table(sampler_summaries, "sampler", detail_field="kind"), "")
    console.print(_make_spec_table(classifier_summaries, "classifier", detail_field="view"), "")
    console.print(
        "* used by default. Search spaces are for 1,000 rows (100 minority rows) and 10 columns."
    )
    for plugin in registry.broken_plugins:
        console.print(escape_unprintable(plugin), style="red", soft_wrap=True)


def _summarize_specs(catalog: SpecCatalog[Any]) -> list[_SpecSummary]:
    summaries = []
    for name, spec in catalog.specs.items():
        provider, space = catalog.providers[name], spec.get_space(TYPICAL_SHAPE)
        has_kind = isinstance(spec, SamplerSpec) and name != NO_RESAMPLING
        limits = {limit: getattr(spec, limit) for limit in LIMIT_TEMPLATES}
        summaries.append(
            _SpecSummary(
                name=name,
                provider=provider.package,
                version=provider.version,
                kind=spec.resolved_kind if has_kind else "",
                default=spec.by_default,
                space={key: format_distribution(value) for key, value in space.items()},
                limits={limit: value for limit, value in limits.items() if value},
                view=spec.view if isinstance(spec, ClassifierSpec) else None,
            )
        )
    return summaries


def _make_spec_table(summaries: list[_SpecSummary], role: str, detail_field: str) -> Table:
    rows = [
        [
            f"{summary.name} *" if summary.default else summary.name,
            f"{summary.provider} {summary.version}",
            getattr(summary, detail_field),
            "; ".join(f"{name} {values}" for name, values in summary.space.items()),
            ", ".join(
                LIMIT_TEMPLATES[name].format(limit) for name, limit in summary.limits.items()
            ),
        ]
        for summary in summaries
    ]
    table = make_table([role, "provider", detail_field, "search space", "limits"], rows)
    table.columns[0].no_wrap = True  # so that a name can be copied
    return table
