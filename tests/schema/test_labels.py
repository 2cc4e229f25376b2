import numpy as np
import pandas as pd
import pytest

from resample_kit.diagnostics import Diagnostic
from resample_kit.exceptions import InputError
from resample_kit.schema.labels import encode_labels
from resample_kit.schema.target import find_target


@pytest.mark.parametrize(
    "y",
    [
        np.array(["yes", "no", "yes"]),
        np.array([10, 9, 10], dtype="int8"),
        np.array([True, False, True]),
        np.array([1.0, -1.0, 1.0]),
        np.array(["-", "+", "-"], dtype=object),
    ],
)
def test_classes_keep_original_values_and_dtype(y):
    labels = encode_labels(y)
    assert labels.classes.dtype == y.dtype
    assert labels.codes.tolist() == [1, 0, 1]
    np.testing.assert_array_equal(labels.classes[labels.codes], y)


def test_case_and_spacing_variants_are_merged():
    labels = encode_labels(["Yes", "yes", "yes", " yes ", "no", "no"])
    assert labels.classes.tolist() == ["no", "yes"]
    assert labels.diagnostics[0].code == "merged-labels"


@pytest.mark.parametrize("name", ["None", "NA", "null", "n/a"])
@pytest.mark.parametrize("other_labels", [["mild"], ["mild", "severe"]])
def test_frequent_missing_token_is_a_class(name, other_labels):
    labels = encode_labels([name, *other_labels] * 10)
    assert name in labels.classes
    assert labels.codes.min() == 0


@pytest.mark.parametrize("missing_label", [None, np.nan, "", " ", "?", "NA"])
def test_missing_labels_are_counted(missing_label):
    labels = encode_labels(["a", "b"] * 10 + [missing_label] * 2)
    assert labels.codes[-3:].tolist() == [1, -1, -1]
    assert labels.diagnostics == [
        Diagnostic("missing-labels", "2 row(s) have no label and are excluded.")
    ]


def test_nullable_integer_labels_have_integer_classes():
    assert encode_labels(pd.Series([1, None, 2], dtype="Int64")).classes.dtype == np.int64


@pytest.mark.parametrize(
    ("last_column", "reason"),
    [
        (["a"] * 3000, "only one class"),
        (np.linspace(0, 1, 3000), "continuous"),
        ([f"c{index % 300}" for index in range(3000)], "limit is 200"),
        (np.arange(3000) % 70, "70 distinct values"),
    ],
)
def test_invalid_target_error_lists_candidates(last_column, reason):
    frame = pd.DataFrame({"sick": np.arange(3000) % 2, "last": last_column})
    with pytest.raises(InputError, match=f"'last'.*{reason}.*target=.*'sick'"):
        find_target(frame)


def test_target_selection():
    frame = pd.DataFrame({"Class ": [0, 1], "sex": ["f", "m"], "site": ["a", "b"]})
    assert find_target(frame.iloc[:, 1:], excluded_columns=["SITE"]) == "sex"
    assert find_target(frame, "class") == "Class "
    with pytest.raises(InputError, match="'Class ' is named like a target"):
        find_target(frame)
    with pytest.raises(InputError, match="Did you mean"):
        find_target(frame, "clas")
    with pytest.raises(InputError, match="no other role"):
        find_target(frame, "site", excluded_columns=["site"])


@pytest.mark.parametrize(
    ("y", "class_count"),
    [
        (["1.1", "1.10", "2.1"] * 5, 3),
        (["1", "1.0", "+1", "0"] * 5, 2),
        (["AA", "Aa", "aa"] * 5, 3),
        (pd.Categorical(["A", "a", "b", "-"]), 4),
        ([b"no", b"yes", b"?"] * 5, 2),
    ],
)
def test_spelling_variants_give_expected_class_count(y, class_count):
    assert len(encode_labels(y).classes) == class_count


@pytest.mark.parametrize(
    ("classes", "y"),
    [
        ([0, 1], ["1.0", "0"]),
        ([0, 1], ["Yes", "no"]),
        ([False, True], [1, 0]),
        (["no", "yes"], [True, False]),
        (["ill", "well"], [b"well", b" ILL"]),
        ([0.5, 1.5], ["1.50", "0,5"]),
        (["1.1", "1.10"], ["1.10", "1.1"]),
        (["007", "010"], [10, 7]),
    ],
)
def test_new_labels_map_to_training_classes(classes, y):
    assert encode_labels(y).map_to_classes(np.array(classes)).tolist() == [1, 0]
    assert encode_labels(y[:1], for_training=False).map_to_classes(np.array(classes)).tolist() == [
        1
    ]
    with pytest.raises(InputError, match="'other', but the classes"):
        encode_labels([*y, "other"]).map_to_classes(np.array(classes))
