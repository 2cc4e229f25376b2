"""Functions in a sampler's parameters are part of a search's identity."""

import pytest
from imblearn import FunctionSampler

from resample_kit import InputError, SamplerSearchCV, SamplerSpec


def make_row_selector(step):
    return lambda X, y: (X[::step], y[::step])


@pytest.mark.parametrize(
    "make_params",
    [
        lambda function: {"samplers": [FunctionSampler(func=function)]},
        lambda function: {
            "samplers": [SamplerSpec("custom", FunctionSampler)],
            "params": {"custom.func": [make_row_selector(1), function]},
        },
    ],
    ids=["prototype", "choices"],
)
def test_different_lambdas_do_not_share_a_run(run, make_params):
    def fit_search(step):
        params = make_params(make_row_selector(step))
        search = SamplerSearchCV("knn", n_trials=3, cv=3, n_jobs=1, **params)
        return search.fit(*run.read_data(), run_dir=run.directory, report=False)

    assert fit_search(2).result_["fingerprint"] == fit_search(2).result_["fingerprint"]
    with pytest.raises(InputError, match="differs in samplers"):
        fit_search(3)
