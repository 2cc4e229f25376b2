import json

import pandas as pd
import pytest

from resample_kit import InputError
from resample_kit.plugins.registry import Registry


def make_hook_source(body, name="resample_kit_samplers", decorator="@hookimpl"):
    return f"{decorator}\ndef {name}():\n    {body}\n"


BROKEN_PLUGINS = {
    "fails to import": ("import no_such_library", "No module named 'no_such_library'"),
    "has a syntax error": ("def", "SyntaxError"),
    "exits": ("raise SystemExit('no licence')", "no licence"),
    "raises in its hook": (make_hook_source("raise KeyError('missing')"), "KeyError: 'missing'"),
    "misspells a hook": (
        make_hook_source("pass", "resample_kit_sampler"),
        "mean 'resample_kit_samplers'",
    ),
    "omits the decorator": (make_hook_source("pass", decorator=""), "lacks @hookimpl"),
    "has no hook": ("", "must name a module with a @hookimpl"),
    "returns a class": (make_hook_source("return [Jitter]"), "not a SamplerSpec"),
    "uses an existing name": (
        make_hook_source("return [SamplerSpec('SMOTE', Jitter)]"),
        "already used by resample-kit",
    ),
    "uses a classifier's name": (
        make_hook_source("return [SamplerSpec('knn', Jitter)]"),
        "is already used",
    ),
    "uses a reserved name": (
        make_hook_source("return [SamplerSpec('all', Jitter)]"),
        "is already used",
    ),
    "has an invalid space": (
        make_hook_source("return [SamplerSpec('b', Jitter, {'noise': 1})]"),
        "distribution",
    ),
    "has invalid starts": (
        make_hook_source(
            "return [ClassifierSpec('b', Linear, starts=lambda _: 1 / 0)]",
            "resample_kit_classifiers",
        ),
        "ZeroDivisionError",
    ),
}


@pytest.mark.parametrize(("code", "reason"), BROKEN_PLUGINS.values(), ids=BROKEN_PLUGINS)
def test_broken_plugin_is_reported_and_other_plugins_work(
    code, reason, install_plugin, run_search, run_command
):
    install_plugin("bad", code)
    install_plugin("good")

    (plugin,) = json.loads(run_command("samplers --json").stdout)["broken"]
    assert plugin["package"] == "acme-bad"
    assert reason in plugin["reason"]

    result = run_search(["jitter", "smote"], n_trials=1).result_
    assert result["trials"]["inapplicable"] == 0
    assert any("acme-bad" in notice and reason in notice for notice in result["notices"])

    with pytest.raises(InputError, match="acme-bad is broken"):
        Registry().samplers.resolve_spec("acme-bad")


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("option", ["--sampler bad", "--classifier bad", "--sampler its-sampler"])
def test_selecting_a_broken_plugin_is_an_error(option, install_plugin, run_command):
    install_plugin("bad", "import no_such_library")
    assert "acme-bad is broken" in run_command(f"tune data.csv {option}", exit_code=2).stderr


def test_name_conflict_is_resolved_by_package_order(install_plugin):
    install_plugin("second")
    install_plugin("first")
    registry = Registry()
    assert registry.providers["jitter"].package == "acme-first"
    assert {plugin.package for plugin in registry.broken_plugins} == {"acme-second"}


INVALID_SAMPLERS = {
    "modifies its input": ("X *= 0; return X, y", "modified its input"),
    "returns NaN": ("return X * np.nan, y", "NaN"),
    "drops a class": ("return X[y == 0], y[y == 0]", "every row of a class"),
    "exits": ("raise SystemExit('aborted')", "aborted"),
}


@pytest.mark.parametrize(("body", "reason"), INVALID_SAMPLERS.values(), ids=INVALID_SAMPLERS)
def test_invalid_sampler_fails_only_its_own_trial(body, reason, install_plugin, run_search):
    source = f"class Invalid:\n    def fit_resample(self, X, y):\n        {body}\n"
    install_plugin("invalid", source + make_hook_source("return [SamplerSpec('invalid', Invalid)]"))

    trials = run_search(["invalid", "smote"], n_trials=1).trials_.set_index("sampler")
    assert trials.loc["invalid", "state"] == "inapplicable"
    assert reason in trials.loc["invalid", "reason"]

    baseline = run_search(["smote"], n_trials=1).trials_.set_index("sampler")
    pd.testing.assert_series_equal(trials["score"].drop("invalid"), baseline["score"])
