import gzip
import json

import pandas as pd
import pytest

from resample_kit.exceptions import InputError
from resample_kit.io import reading
from resample_kit.io.reading import read_batches

RECORDS = [
    {"amount": 1.125, "item": 'a, "b"\u2028c', "zip": "007", "n": 1, "fraud": 0},
    {"amount": None, "item": "Köln", "zip": "120", "n": None, "fraud": 1},
]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSON_LINES),
        ("a.txt", JSON_LINES),
        ("a.ndjson", "\ufeff\n" + JSON_LINES.replace("\n", "\r\n\r\n")),
        ("a.jsonl.gz", gzip.compress(JSON_LINES.encode())),
        ("nan.jsonl", JSON_LINES.replace("null", "NaN")),
        ("omitted.jsonl", JSON_LINES.replace('"amount": null, ', "")),
        ("array.json", json.dumps(RECORDS, indent=2)),
    ],
    ids=lambda value: value[:13] if isinstance(value, str) else "",
)
@pytest.mark.parametrize("in_place", [False, True])
def test_json_equals_csv(read_content, name, content, in_place):
    csv_text = pd.DataFrame(RECORDS, dtype=object).to_csv(index=False)
    table = read_content(content, name, in_place=in_place).replace("nan", None)
    pd.testing.assert_frame_equal(table, read_content(csv_text, in_place=in_place))


def test_values_are_exact(read_content):
    record = {
        "id": 2**64 - 1,
        "at": "2024-01-01T10:00:00+02:00",
        "user": {"tags": ["é"], "ok": True},
    }
    table = read_content(json.dumps(record) + '\n{"id": null, "at": 5, "user": {}}', "a.jsonl")
    expected = {"id": str(2**64 - 1), "at": record["at"], "user.tags": '["é"]', "user.ok": "true"}
    assert table.iloc[0].to_dict() == expected


def test_every_batch_has_all_keys_and_target_stays_last(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 100)
    (path := tmp_path / "a.jsonl").write_text('{"x":1,"y":0}\n' * 50 + '{"y":1,"late":2}\n')
    batches = list(read_batches(path))
    assert [list(batch) for batch in batches] == [["x", "late", "y"]] * 7
    assert pd.concat(batches)["y"].tolist() == [0] * 50 + [1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a":1}\n\n{"a":', "Line 3 .* not valid JSON"),
        ('{"a":1}\n5\n', "not a JSON object"),
        (pd.DataFrame(RECORDS).to_json(), "contains a table"),
        (json.dumps({"count": 2, "rows": RECORDS}), "contains a table"),
        ("\n", "is empty"),
    ],
)
def test_malformed_json_raises(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content, "a.json")


def test_single_record_may_contain_a_list_of_objects(read_content):
    table = read_content('{"n": 2, "items": [{"a": 1}, {"a": 2}]}', "a.jsonl")
    assert table.values.tolist() == [[2, '[{"a": 1}, {"a": 2}]']]
