import numpy as np
import pandas as pd
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from resample_kit import InputError
from resample_kit.plugins.configured import configure_sampler
from resample_kit.plugins.registry import Registry
from resample_kit.plugins.spaces import SearchSpace, group_overrides_by_spec
from resample_kit.plugins.specs import TYPICAL_SHAPE


def build_space(sampler, **overrides):
    return SearchSpace.from_spec(
        Registry().samplers.resolve_spec(sampler), TYPICAL_SHAPE, overrides, tuned=True
    )


def make_undeclared_sampler(width=0.5, depth=2, layers=(4,)):
    """Accept parameters for which no spec declares a space."""


@pytest.mark.usefixtures("table")
def test_command_line_overrides_apply_to_every_trial(run_command):
    overrides = "--param gi-smote.k1=5 --param gi-smote.sigma1=0.1:0.3 --param knn.n_neighbors=3,7"
    options = "--trials 10 --folds 3 --jobs 1 --no-report --out run"
    run_command(f"tune data.csv --sampler gi-smote --classifier knn {overrides} {options}")
    trials = pd.read_csv("run/trials.csv").query("sampler == 'gi-smote'")
    assert set(trials["gi-smote.k1"]) == {5}
    assert trials["gi-smote.sigma1"].between(0.1, 0.3).all()
    assert trials["gi-smote.sigma1"].nunique() > 1
    assert set(trials["knn.n_neighbors"]) <= {3, 7}


@pytest.mark.parametrize(
    ("key", "distribution"),
    [
        ("logreg.max_iter", IntDistribution(50, 450, step=100)),
        ("smote.k_neighbors", IntDistribution(2, 8, step=2)),
        ("smote.ratio", FloatDistribution(0.4, 1.1, step=0.35)),
    ],
)
def test_default_is_rounded_to_distribution_step(run_search, key, distribution):
    search = run_search(["smote"], "logreg", params={key: distribution})
    trial_values = search.trials_[key].dropna().to_numpy(dtype=float)
    steps = (trial_values - distribution.low) / distribution.step
    assert len(trial_values) > 1
    assert steps == pytest.approx(steps.round())
    assert (search.save("run", report=False) / "study.journal").stat().st_size


@pytest.mark.parametrize(
    ("sampler", "name", "override", "expected"),
    [
        ("gi-smote", "sigma1", (1, 2), FloatDistribution(1, 2, log=True)),
        ("gi-smote", "k1", (np.int64(3), 40), IntDistribution(3, 40)),
        ("gi-smote", "k1", [3, 9], CategoricalDistribution([3, 9])),
        (make_undeclared_sampler, "width", (0, 1), FloatDistribution(0, 1)),
        (make_undeclared_sampler, "depth", (1, 3), IntDistribution(1, 3)),
    ],
)
def test_range_uses_parameter_type(sampler, name, override, expected):
    assert build_space(sampler, **{name: override}).distributions[name] == expected


def test_single_item_list_fixes_a_tuple():
    assert build_space(make_undeclared_sampler, layers=[(8, 4)]).fixed_params == {"layers": (8, 4)}


def test_fixed_strategy_disables_ratio_search():
    assert "ratio" not in build_space("smote", sampling_strategy=0.5).default_params


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sigma_1": 1}, "Did you mean 'sigma1'"),
        ({"k1": (9, 3)}, "the lower first"),
        ({"k1": (1.5, 3)}, "integer bounds"),
        ({"sigma1": (0, np.inf)}, "two numbers"),
        ({"ratio": (0, 1)}, "a positive number"),
        ({"ratio": "half"}, "a positive number"),
        ({"ratio": 1, "sampling_strategy": "all"}, "not both"),
    ],
)
def test_invalid_override_is_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        build_space("gi-smote", **overrides)


@pytest.mark.parametrize(
    ("key", "message"), [("gismote.k1", "Did you mean 'gi-smote'"), ("k1", "'gi-smote.k1'")]
)
def test_override_requires_valid_spec_prefix(key, message):
    with pytest.raises(InputError, match=message):
        group_overrides_by_spec({key: 5}, ["knn", "gi-smote"])


@pytest.mark.parametrize(
    ("sampler", "counts"), [("random-over", [50, 100, 60]), ("random-under", [10, 20, 20])]
)
def test_ratio_applies_to_multiclass_data(sampler, counts):
    y = np.repeat([0, 1, 2], [10, 100, 60])
    configured = configure_sampler(
        Registry().samplers.resolve_spec(sampler), {"ratio": 0.5}, seed=0
    )
    assert np.bincount(configured.fit_resample(y[:, None], y)[1]).tolist() == counts
