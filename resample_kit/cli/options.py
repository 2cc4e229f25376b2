"""Options that several commands share. Each `*_option` and `*_options` is a decorator."""

import ast
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Any, Literal

import click
lazy import pandas as pd

from resample_kit.thresholds.objective import COST_NAMES, format_cli_option
lazy from resample_kit.io.reading import read_table
lazy from resample_kit.schema.target import find_target

type Command = Callable[..., Any]
type CommandDecorator = Callable[[Command], Command]

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
# The metavar and the help text of the option for each threshold criterion.
RULE_OPTIONS = {
    "recall": ("R", "Set the threshold for this recall (sensitivity), such as 0.9."),
    "precision": ("P", "Set the threshold for this precision (positive predictive value)."),
    "flag_rate": ("FRACTION", "Predict this fraction of all rows as positive."),
    "miss_cost": ("C|COL", "The cost of a false negative: a number, or a numeric column."),
    "false_alarm_cost": ("C|COL", "The cost of a false positive, likewise.  [default: 1]"),
    "threshold": ("T", "Predict positive where the probability is above T."),
}


@dataclass(frozen=True)
class ReadOptions:
    """The file format options. The fields are keyword arguments of `read_table`."""

    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    separator: str | None = None
    quoting: str | None = None

    def read_table(self, path: Path, *, as_typed: bool | Collection[str]) -> pd.DataFrame:
        return read_table(path, **asdict(self), as_typed=as_typed)


@dataclass(frozen=True)
class ColumnOptions:
    """The target and the column types that the user declares. The fields are option names."""

    target: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    kind: tuple[tuple[str, str], ...] = ()

    @property
    def column_types(self) -> dict[str, str]:
        column_types = dict(self.kind) | dict.fromkeys(self.categorical, "category")
        return column_types | dict.fromkeys(self.drop, "ignored")

    @property
    def text_columns(self) -> list[str]:
        """The columns that are declared non-numeric, whose original text must be kept."""
        return [
            name
            for name, column_type in self.column_types.items()
            if column_type in ("category", "id", "text")
        ]

    def read_table(self, path: Path, read_options: ReadOptions) -> pd.DataFrame:
        return read_options.read_table(path, as_typed=self.text_columns)

    def split_target(
        self, table: pd.DataFrame, *role_columns: str | None
    ) -> tuple[pd.DataFrame, pd.Series]:
        """Return `(X, y)`. The default target is neither dropped nor one of `role_columns`."""
        target = find_target(table, self.target, [*self.drop, *filter(None, role_columns)])
        return table.drop(columns=[target]), table[target]


def _combine_options(
    parameter_name: str,
    option_names: list[str],
    factory: Callable[..., object],
    options: list[CommandDecorator],
) -> CommandDecorator:
    """Return a decorator that adds `options` and passes `factory(**values)` as one argument."""

    def add_options(command: Command) -> Command:
        @wraps(command)
        def call_command(**arguments: object) -> object:
            values = {name: arguments.pop(name) for name in option_names}
            return command(**arguments, **{parameter_name: factory(**values)})

        decorated: Command = call_command
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return add_options


def _parse_column_role(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> str | Literal[False] | None:
    """Return the column name, or False for `none`, which disables automatic detection."""
    return False if text == "none" else text


def _parse_separator(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> str | None:
    return None if text is None else SEPARATOR_NAMES.get(text, text)


def _parse_assignments(
    _context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    """Return the name and the value of each NAME=VALUE in `texts`."""
    assignments = []
    for text in texts:
        name, equals_sign, value = text.rpartition("=")
        if not equals_sign:
            raise click.BadParameter(f"expected {option.metavar}, got {text!r}.")
        assignments.append((name.strip(), value.strip()))
    return tuple(assignments)


def _parse_directions(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str] | None:
    directions: dict[str, str] = {}
    for name, direction in _parse_assignments(context, option, texts):
        if directions.setdefault(name, direction) != direction:
            raise click.BadParameter(f"column {name!r} has two directions. Choose one.")
    return directions or None


def _parse_overrides(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, object]:
    return {
        name: _parse_override(text) for name, text in _parse_assignments(context, option, texts)
    }


def _parse_override(text: str) -> object:
    """Parse `5` as a value, `0.1:0.6` or `0.1..0.6` as a range, and `a,b` as a list of choices."""
    for separator, container in ((":", tuple), ("..", tuple), (",", list)):
        if separator in text:
            return container(_parse_literal(part.strip()) for part in text.split(separator))
    return _parse_literal(text)


def _parse_literal(text: str) -> object:
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except ValueError, SyntaxError:
        return text


def _parse_cost(text: str) -> float | str:
    """Return a number, or else `text` as a column name."""
    try:
        return float(text)
    except ValueError:
        return text


def _make_rule(**values: float | str | None) -> dict[str, float | str]:
    return {criterion: value for criterion, value in values.items() if value is not None}


seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**31 - 1),
    default=0,
    metavar="N",
    help="The random seed.  [default: 0]",
)
jobs_option = click.option(
    "--jobs", "n_jobs", type=int, default=-1, metavar="N", help="Cores to use.  [default: all]"
)
positive_option = click.option(
    "--positive", metavar="LABEL", help="The positive class.  [default: the smallest class]"
)
folds_option = click.option(
    "--folds", "cv", type=int, metavar="N", default=5, help="Cross-validation folds.  [default: 5]"
)
group_option = click.option(
    "--group",
    metavar="COL|none",
    callback=_parse_column_role,
    help="Keep the rows of each group in one fold.",
)
time_option = click.option(
    "--time", metavar="COL|none", callback=_parse_column_role, help="Train on earlier rows only."
)
output_option = click.option(
    "-o", "--output", type=PATH, required=True, help="A .csv, .tsv or .parquet file."
)
monotone_option = click.option(
    "--monotone",
    metavar="COL=increasing|decreasing",
    multiple=True,
    callback=_parse_directions,
    help="Constrain the positive class's probability in this column. Repeatable.",
)
param_option = click.option(
    "--param",
    "params",
    metavar="NAME.PARAM=VALUE",
    multiple=True,
    callback=_parse_overrides,
    help="Fix a parameter or restrict its search space: gi-smote.k1=5, gi-smote.sigma1=0.1:0.6, "
    "smote.k_neighbors=3,5.",
)

file_format_options = _combine_options(
    "read_options",
    [field.name for field in fields(ReadOptions)],
    ReadOptions,
    [
        click.option(
            "--encoding", metavar="NAME", help="A text file's encoding.  [default: utf-8]"
        ),
        click.option(
            "--separator",
            metavar="CHAR",
            callback=_parse_separator,
            help="A text file's delimiter: a character, tab or space.",
        ),
        click.option(
            "--quoting",
            type=click.Choice(["double", "backslash", "none"]),
            help="How a text file escapes a quotation mark in a quoted cell.",
        ),
        click.option("--sheet", metavar="NAME", help="The sheet to read from a workbook."),
        click.option(
            "--header/--no-header", default=None, help="Whether the file has a header row."
        ),
        click.option(
            "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is ambiguous."
        ),
        click.option(
            "--date-order",
            type=click.Choice(["dmy", "mdy"]),
            help="The order of day and month, if it is ambiguous.",
        ),
    ],
)
target_and_type_options = _combine_options(
    "column_options",
    [field.name for field in fields(ColumnOptions)],
    ColumnOptions,
    [
        click.option(
            "--target", metavar="COL", help="The column of class labels.  [default: the last]"
        ),
        click.option(
            "--drop", metavar="COL", multiple=True, help="Exclude this column from the features."
        ),
        click.option(
            "--categorical", metavar="COL", multiple=True, help="Treat this column as categorical."
        ),
        click.option(
            "--kind",
            metavar="COL=TYPE",
            multiple=True,
            callback=_parse_assignments,
            help="Set a column's type: number, whole (integer), flag (Boolean), category, date, id "
            "or text.",
        ),
    ],
)
rule_options = _combine_options(
    "rule",
    list(RULE_OPTIONS),
    _make_rule,
    [
        click.option(
            format_cli_option(criterion),
            type=_parse_cost if criterion in COST_NAMES else float,
            metavar=metavar,
            help=help_text,
        )
        for criterion, (metavar, help_text) in RULE_OPTIONS.items()
    ],
)
