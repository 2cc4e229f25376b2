"""Whether the data checks keep the model's signal and an honest estimate, on simulated tables.

Each run draws a table from one family and tunes with no options. The truth is the model's G-mean on
fresh rows. The regret is how far that is below the best of the explicit settings of `group` and
`time`; for oversampled tables, below a model of the table before oversampling. Where the family has
two futures, the other one is scored too. Writes data_checks.csv under studies/results.
"""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from imblearn.metrics import geometric_mean_score
from joblib import Parallel, delayed
from public_tables import build_parser, publish_results
from simulated_tables import FAMILIES

from resample_kit import InputError, SamplerSearchCV


def fit_search(table, seed, **options):
    # The sampler search does not affect the checks, so it is skipped.
    search = SamplerSearchCV(samplers=["none"], n_jobs=1, random_state=seed, **options)
    return search.fit(table.drop(columns="y"), table.y)


def score_search(search, rows):
    return geometric_mean_score(rows.y, search.predict(rows.drop(columns="y")))


def fit_references(simulation, seed):
    """Return a search for each explicit setting that the table allows."""
    table = simulation.table if simulation.reference_table is None else simulation.reference_table
    disabled = {"group": False, "time": False}
    searches = [fit_search(table, seed, **disabled)]
    if simulation.declaration:
        with suppress(InputError):
            searches.append(fit_search(table, seed, **disabled | simulation.declaration))
    return searches


def get_estimate(search, has_new_values):
    """Return the estimate for that kind of row, or the only estimate."""
    scenarios = search.result_["findings"]["scenarios"]
    matches = (scenario for scenario in scenarios if scenario["new_values"] == has_new_values)
    return next(matches, search.result_["score"])


def run_simulation(family, seed, row_counts):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng([list(FAMILIES).index(family), seed])
    simulation = FAMILIES[family](rng, row_counts[seed % len(row_counts)])
    try:
        search = fit_search(simulation.table, seed)
    except InputError:
        return [{"family": family, "future": "intended", "seed": seed, "refused": True}]
    references, records = fit_references(simulation, seed), []
    for index, (has_new_values, rows) in enumerate(simulation.fresh_rows.items()):
        truth, estimate = score_search(search, rows), get_estimate(search, has_new_values)
        records.append(
            {
                "family": family,
                "future": "other" if index else "intended",
                "seed": seed,
                "refused": False,
                "truth": truth,
                "regret": max(score_search(reference, rows) for reference in references) - truth,
                "error": estimate["estimate"] - truth,
                "covered": float(estimate["low"] <= truth <= estimate["high"]),
                "width": estimate["high"] - estimate["low"],
                "routed": float(bool(search.result_["findings"]["scenarios"])),
            }
        )
    return records


def main():
    parser = build_parser(__doc__, list(FAMILIES))
    parser.add_argument("--runs", type=int, default=24, help="per family")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--rows", type=int, nargs="+", default=[800, 1_500, 3_000])
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--verbose", action="store_true", help="also print every run")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    results = Parallel(n_jobs=arguments.jobs, backend="multiprocessing")(
        delayed(run_simulation)(family, seed, arguments.rows)
        for family in arguments.only or FAMILIES
        for seed in seeds
    )
    runs = pd.DataFrame([record for records in results for record in records])
    if arguments.verbose:
        print(runs.round(3).to_string(index=False))
    summary = runs.groupby(["family", "future"], sort=False).agg(
        runs=("seed", "size"),
        refused=("refused", "sum"),
        routed=("routed", "mean"),
        truth=("truth", "mean"),
        mean_regret=("regret", "mean"),
        max_regret=("regret", "max"),
        error=("error", "mean"),
        standard_error=("error", "sem"),
        covered=("covered", "mean"),
        width=("width", "mean"),
    )
    publish_results(summary.reset_index(), "data_checks", arguments)


if __name__ == "__main__":
    main()
