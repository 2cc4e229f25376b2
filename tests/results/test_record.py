import json
from dataclasses import FrozenInstanceError, dataclass, field, replace

import pytest

from resample_kit import SamplerSearchCV
from resample_kit.results.record import JSONObject, Record, RecordError
from resample_kit.results.run_result import Interval, RunResult

INTERVAL = {"estimate": 0.5, "low": 0, "high": 1}


@dataclass(frozen=True)
class Example(Record):
    base_rate: float = field(metadata={"key": "base-rate"})
    intervals: dict[str, list[Interval | None]] = field(default_factory=dict)
    params: JSONObject = field(default_factory=dict)
    label: str | None = None


def test_new_record_writes_every_key():
    expected = {"base-rate": 0.1, "intervals": {}, "params": {}, "label": None}
    assert Example(0.1).to_json() == expected


def test_nested_records_are_decoded():
    record = Example.from_json({"base-rate": 0.1, "intervals": {"recall": [INTERVAL, None]}})
    assert record == Example(0.1, {"recall": [Interval(0.5, 0, 1), None]})
    with pytest.raises(FrozenInstanceError):
        record.label = "changed"


def test_rewrite_keeps_unknown_keys_and_omits_absent_ones():
    content = {"unknown": [1], "base-rate": 0.1, "intervals": {"recall": [INTERVAL | {"extra": 2}]}}
    record = Example.from_json(content)
    assert json.dumps(record.to_json()) == json.dumps(content)
    assert replace(record, label="added").to_json() == content | {"label": "added"}


def test_parameter_values_are_not_converted():
    params = {"strategy": Interval(0.5, 0, 1), "layers": (10, 5)}
    assert Example.from_json(Example(0.1, params=params).to_json()).params == params


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "Example must be of type dict"),
        ({}, "Example has no key 'base-rate'"),
        ({"base-rate": "high"}, "Example.base-rate must be of type Real"),
        ({"base-rate": 0, "intervals": {"recall": [{}]}}, "recall has no key 'estimate'"),
    ],
)
def test_invalid_content_is_rejected_with_its_location(content, message):
    with pytest.raises(RecordError, match=message):
        Example.from_json(content)


def test_result_json_round_trips(imbalanced, tmp_path):
    search = SamplerSearchCV("logreg", ["smote"], n_trials=2, n_jobs=1)
    search.fit(*imbalanced(), run_dir=tmp_path, report=False)
    text = (tmp_path / "result.json").read_text()
    assert json.dumps(RunResult.from_json(json.loads(text)).to_json(), indent=2) == text
    assert json.loads(text) == search.result_
