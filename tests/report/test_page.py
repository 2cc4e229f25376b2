import html
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from imblearn.over_sampling import RandomOverSampler
from sklearn.metrics import fbeta_score, make_scorer

from resample_kit import GISMOTE, SamplerSpec
from resample_kit.report.details import SearchDetails
from resample_kit.report.page import render_report
from resample_kit.results.run_result import RunResult


def read_text(path, section=None):
    page = path.read_text(encoding="utf-8")
    if section:
        page = page.partition(f'<section id="{section}">')[2].partition("</section>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_header_has_the_estimate_and_the_rule(typical_run):
    search, path = typical_run
    header = read_text(path).partition("Operating points")[0]
    assert search.verdict_.partition(":")[0] in header
    assert f"{search.estimate_.estimate:.3f} on new data" in header
    assert f"{search.estimate_.low:.3f} to {search.estimate_.high:.3f}" in header
    assert f"threshold {search.model_.threshold_:.3g}" in header
    assert (
        f"about {search.model_.operating_point().per_1000['flagged']:.0f} are predicted" in header
    )


def test_findings_follow_the_estimate_and_no_notice_is_truncated(typical_run):
    search, _ = typical_run
    notices = [f"Notice {number} " + "and so on " * 60 + "ends." for number in range(40)]
    findings = {"split": "A conservative split.", "leaks": ["A leak."]}
    result = RunResult.from_json(search.result_ | {"notices": notices, "findings": findings})
    page = render_report(result, search.model_, SearchDetails(html=""))
    assert all(notice in page for notice in notices)
    assert (
        page.index("A conservative split.") < page.index("A leak.") < page.index("Recommendations")
    )


def test_default_and_tuned_scores_are_within_their_intervals(typical_run):
    search, path = typical_run
    matches = re.findall(r"(default|tuned) (\S+) (\d\S+) to (\S+)", read_text(path, "samplers"))
    assert [(variant, score) for variant, score, _, _ in matches] == [
        (variant, f"{summary[variant]['score']:.3f}")
        for name, summary in search.result_["samplers"].items()
        for variant in ("default", "tuned")
        if summary[variant] and (name, variant) != ("none", "tuned")
    ]
    assert all(float(low) < float(score) < float(high) for _, score, low, high in matches)


def test_report_has_the_confusion_matrix_and_column_types(typical_run):
    search, path = typical_run
    false_negatives, true_positives = search.result_["confusion"][1]
    assert f"fault {false_negatives} {true_positives} " in read_text(path, "predictions")
    assert "category (1) shift" in read_text(path, "columns")


def test_border_counts_match_gi_smote_labels(make_table, write_report):
    X, y = make_table()
    _, path = write_report(X, y, params={"gi-smote.k1": 7})
    sampler = GISMOTE(k1=7)
    sampler.fit_resample((X - X.mean()) / X.std(), y)
    counts = re.findall(r"(\d+) \(\d+%\)", read_text(path, "gi-smote"))
    assert counts == [str(sum(sampler.labels_ == label)) for label in ("noise", "danger", "safe")]


def test_pickled_search_renders_the_same_report(typical_run, tmp_path):
    search, path = typical_run
    pickle.loads(pickle.dumps(search)).save(tmp_path)
    assert read_text(tmp_path / "report.html") == read_text(path)


def test_time_split_reports_each_period(make_table, write_report):
    X, y = make_table((400, 100))
    search, path = write_report(
        X.assign(day=np.random.default_rng(0).permutation(500)), y, time="day"
    )
    section_text = read_text(path, "periods")
    for _, period in search.held_out_.groupby("fold"):
        row = rf" {len(period)} \S+ {period['label'].mean():.3f} "
        assert re.search(row, section_text)


def test_report_has_subgroups_and_importances_but_no_id_or_text_values(make_table, write_report):
    X, y = make_table((900, 300))
    is_late = np.arange(len(X)) % 3 == 0
    X.loc[is_late] = np.random.default_rng(1).normal(size=(is_late.sum(), 3))
    X["shift"] = np.where(is_late, "late", "early")
    X["badge"] = [f"secret{number}" for number in np.random.default_rng(2).permutation(len(X))]
    X["comment"] = [f"a secret word about {badge} and more" for badge in X["badge"]]
    _, path = write_report(X, y, estimator="logreg", kinds={"comment": "text"})
    assert "shift late 400 " in read_text(path, "subgroups")
    assert re.search(r" [abc] 0\.\d+ 0\.\d+ to", read_text(path, "importances"))
    assert "secret" not in path.read_text(encoding="utf-8")


def test_user_text_is_escaped(special_text_run):
    _, path = special_text_run
    page, text = path.read_text(encoding="utf-8"), read_text(path)
    assert not re.search("<script|<img|<i>|[\x07\x1b\u202e]", page)
    for expected in ("<script>alert(1)</script>", "{{ 7 * 7 }}", "故障", r"درجة\x07"):
        assert expected in text
    assert "long" * 100 not in page


@pytest.mark.parametrize(
    ("table", "params", "expected"),
    [
        ({}, {"samplers": ["none"], "n_trials": 1}, "Too few trials"),
        ({}, {"nested": True, "n_trials": 3}, "repeated inside each fold"),
        ({}, {"scoring": "average-precision"}, "Expect average-precision"),
        ({}, {"scoring": make_scorer(fbeta_score, beta=2), "n_trials": 1}, "Expect make_scorer"),
        ({}, {"params": {"gi-smote.sigma1": 0.3, "gi-smote.sigma2": 0.3}}, "by sigma1 and sigma2"),
        ({"columns": ["only"]}, {}, "number (1) only"),
        ({"sizes": (30, 3)}, {}, "3 rows (9.1%)"),
        ({"sizes": (40, *[9] * 24)}, {}, "Most often misclassified as"),
    ],
)
def test_edge_case_searches_render(make_table, write_report, table, params, expected):
    _, path = write_report(*make_table(**table), **params)
    assert expected in read_text(path)
    assert not re.search(r"\b(nan|inf)\b", path.read_text(encoding="utf-8"))


def test_interrupted_search_is_reported(make_table, write_report):
    def raise_interrupt(step, done, total):
        if step == "Searching samplers" and done == 4:
            raise KeyboardInterrupt

    _, path = write_report(*make_table(), progress=raise_interrupt, n_trials=50)
    assert "stopped early by Ctrl-C" in read_text(path)


def test_sampler_failure_on_the_subsample_affects_only_its_panel(make_table, write_report):
    class NeedsManyRows:
        def fit_resample(self, X, y):
            if len(X) <= 1_100:
                raise RuntimeError("<too few>")
            return RandomOverSampler(random_state=0).fit_resample(X, y)

    _, path = write_report(*make_table((3_600, 400)), samplers=[SamplerSpec("big", NeedsManyRows)])
    assert "could not resample these rows: RuntimeError: <too few>" in read_text(path, "rows")
    assert not read_text(path, "gi-smote")
    assert path.with_name("model.joblib").exists()


def test_resampling_panel_counts_the_added_rows(typical_run):
    search, path = typical_run
    added = np.rint(150 * search.best_params_["ratio"]) - 30
    assert f"180 of 180 rows kept, {added:.0f} added" in read_text(path, "rows")


def test_report_does_not_import_matplotlib():
    script = "import sys, resample_kit.report.details_builder, resample_kit.report.page; "
    script += "sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
