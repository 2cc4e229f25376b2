"""The result of a comparison, and its output files."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
lazy from matplotlib.figure import Figure

from resample_kit.comparison.ranking import Ranking
from resample_kit.comparison.scoring import TIME_COLUMNS
from resample_kit.diagnostics import format_option
from resample_kit.exceptions import InputError
from resample_kit.io.writing import check_output_path, write_table
from resample_kit.metrics.scoring import METRIC_NAMES
from resample_kit.utils.files import atomic_write
from resample_kit.utils.json_text import format_json
from resample_kit.utils.versions import LIBRARIES, get_installed_version
lazy from resample_kit.comparison.figure import plot_comparison
lazy from resample_kit.report.figures import save_figure

KEY_COLUMNS = ["table", "classifier", "sampler"]
SCORE_COLUMNS = [*KEY_COLUMNS, "repeat", *METRIC_NAMES, *TIME_COLUMNS, "params", "reason"]

SUMMARY_FILE = "comparison.csv"
REPEATS_FILE = "repeats.csv"
JSON_FILE = "comparison.json"
FIGURE_FILE = "comparison.png"
OUTPUT_FILES = (SUMMARY_FILE, REPEATS_FILE, JSON_FILE, FIGURE_FILE)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    scores : DataFrame
        One row per table, classifier, sampler and repeat.
    summary : DataFrame
        One row per table, classifier and sampler: mean scores, and median times per split.
    rankings : dict of str to Ranking
        The ranking of the samplers for each classifier.
    metric : str
        The metric that the samplers are ranked by.
    tuned : bool
        Whether the samplers' parameters were tuned.
    notices : list of str
        Diagnostics about the tables and the installed plugins.
    """

    scores: pd.DataFrame
    metric: str
    tuned: bool
    notices: list[str]

    @cached_property
    def summary(self) -> pd.DataFrame:
        aggregations = (
            dict.fromkeys(METRIC_NAMES, "mean")
            | dict.fromkeys(TIME_COLUMNS, "median")
            | {"reason": "first"}
        )
        return self.scores.groupby(KEY_COLUMNS, sort=False).agg(aggregations).reset_index()

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        return {
            classifier: Ranking.from_scores(self.get_scores_by_table(classifier))
            for classifier in self.scores.classifier.unique()
        }

    def get_scores_by_table(self, classifier: str) -> pd.DataFrame:
        """Return the mean of `metric` for one classifier.

        Parameters
        ----------
        classifier : str
            A key of `rankings`.

        Returns
        -------
        DataFrame of shape (n_tables, n_samplers)
            NaN where a sampler failed.
        """
        rows = self.summary[self.summary.classifier == classifier]
        pivoted = rows.pivot(index="table", columns="sampler", values=self.metric)
        return pivoted.loc[rows.table.unique(), rows.sampler.unique()]

    def figure(self) -> Figure:
        """Plot the scores, with one panel per classifier.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_comparison(
            self.scores,
            scores_by_table={name: self.get_scores_by_table(name) for name in self.rankings},
            rankings=self.rankings,
            metric=self.metric,
            tuned=self.tuned,
        )

    def to_json(self) -> str:
        """Serialize the summary, the rankings, the notices and the library versions.

        Returns
        -------
        str
            The content of comparison.json.
        """
        return format_json(
            {
                "versions": {package: get_installed_version(package) for package in LIBRARIES},
                "metric": self.metric,
                "tuned": self.tuned,
                "scores": json.loads(self.summary.to_json(orient="records")),  # NaN becomes null
                "rankings": {
                    classifier: asdict(ranking) | {"finding": ranking.finding}
                    for classifier, ranking in self.rankings.items()
                },
                "notices": self.notices,
            }
        )

    def save(self, directory: str | Path, *, overwrite: bool = False) -> Path:
        """Write comparison.csv, repeats.csv, comparison.json and comparison.png.

        Parameters
        ----------
        directory : str or Path
            The output directory.
        overwrite : bool, default=False
            Whether to replace existing files. Otherwise they raise `InputError`.

        Returns
        -------
        Path
            The output directory.
        """
        directory = Path(directory)
        check_output_directory(directory, overwrite)
        write_table(self.summary, directory / SUMMARY_FILE)
        params_json = self.scores.params.map(
            lambda params: json.dumps(json.loads(format_json(params))), na_action="ignore"
        )
        write_table(self.scores.assign(params=params_json), directory / REPEATS_FILE)
        with atomic_write(directory / JSON_FILE) as temporary_path:
            temporary_path.write_text(self.to_json())
        save_figure(self.figure(), directory / FIGURE_FILE)
        return directory


def check_output_directory(
    directory: Path, overwrite: bool, input_paths: Iterable[Path] = ()
) -> None:
    """Raise `InputError` if `Comparison.save` would fail, or would replace an input file."""
    check_output_path(directory / SUMMARY_FILE)
    existing_paths = [path for name in OUTPUT_FILES if (path := directory / name).exists()]
    for input_path in input_paths:
        if input_path.exists() and any(map(input_path.samefile, existing_paths)):
            raise InputError(
                f"The results would replace the input file {input_path}. Choose another --out."
            )
    if existing_paths and not overwrite:
        remedy = format_option("--out, or add --overwrite", "directory, or pass overwrite=True")
        raise InputError(f"{existing_paths[0]} exists. Choose another {remedy}.")
