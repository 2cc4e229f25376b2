import io
import pickle
import zipfile

import numpy as np
import pytest

from resample_kit import InputError, load, stored
from resample_kit.serialization.archive import FORMAT_VERSION, CorruptArchiveError
from resample_kit.serialization.pickling import dump_pickle
from resample_kit.serialization.reader import read_archive
from resample_kit.serialization.writer import write_archive

pytestmark = pytest.mark.filterwarnings("ignore::resample_kit.ResampleKitWarning")


@pytest.fixture(scope="module")
def content(model):
    return write_archive(model, allow_pickle=False, compress=True)


@pytest.fixture
def archive(content, open_archive):
    return open_archive(content)


def encode_array(items, dtype="<i8"):
    return {"type": "array", "dtype": dtype, "shape": [len(items)], "items": items}


def test_repacked_archive_is_valid(archive, model):
    restored = read_archive(archive.to_bytes(update_checksums=False), allow_pickle=False)
    assert restored.threshold_ == model.threshold_


@pytest.mark.parametrize("allow_pickle", [False, True])
@pytest.mark.parametrize("file_name", ["model.zip", "model.joblib"])
def test_truncated_file_raises_input_error(content, model, tmp_path, file_name, allow_pickle):
    content = content if file_name == "model.zip" else dump_pickle(model)
    for size in (0, 1, 2, 30, 100, len(content) // 2, len(content) - 30, len(content) - 1):
        (path := tmp_path / file_name).write_bytes(content[:size])
        with pytest.raises(InputError):
            load(path, allow_pickle=allow_pickle)


def test_flipped_bit_raises_input_error_or_has_no_effect(content, model):
    expected = write_archive(model, allow_pickle=False)
    rng = np.random.default_rng(0)
    directory_offsets = len(content) - 1 - rng.integers(2000, size=30)
    for offset in [*rng.integers(len(content), size=60), *directory_offsets]:
        corrupted = bytearray(content)
        corrupted[offset] ^= 1 << rng.integers(8)
        try:
            restored = read_archive(bytes(corrupted), allow_pickle=False)
        except InputError:
            continue
        assert write_archive(restored, allow_pickle=False) == expected  # e.g. a zip timestamp


def test_altered_or_missing_member_raises_input_error(content, open_archive):
    for name in open_archive(content).members.keys() - {"manifest.json"}:
        archive = open_archive(content)
        archive.members[name] += b"\0"
        with pytest.raises(CorruptArchiveError, match="SHA256SUMS"):
            read_archive(archive.to_bytes(update_checksums=False), allow_pickle=False)
        del archive.members[name]
        with pytest.raises(CorruptArchiveError, match="SHA256SUMS"):
            read_archive(archive.to_bytes(update_checksums=False), allow_pickle=False)


def test_altered_manifest_raises_input_error(archive):
    archive.get_fields("decision-rule")["threshold"] = 0.123
    with pytest.raises(CorruptArchiveError, match="SHA256SUMS"):
        read_archive(archive.to_bytes(update_checksums=False), allow_pickle=False)


def test_unrelated_zip_file_raises_input_error():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zip_file:
        zip_file.writestr("table.csv", "a,b")
    with pytest.raises(InputError, match="not a resample-kit archive"):
        read_archive(buffer.getvalue(), allow_pickle=False)


def test_newer_format_raises_input_error(archive):
    archive.manifest["version"] = FORMAT_VERSION + 1
    with pytest.raises(InputError, match="newer resample-kit"):
        read_archive(archive.to_bytes(update_checksums=False), allow_pickle=False)
    with pytest.raises(InputError, match="newer resample-kit"):
        stored.restore("model", FORMAT_VERSION + 1, b"")


@pytest.mark.parametrize(
    ("tag", "field", "value", "message"),
    [
        ("model", "extra", 1, "unknown fields"),
        ("model", "schema", None, "model.schema: expected schema"),
        ("model", "classes", encode_array([1, 2, 3]), "one weight per class"),
        ("model", "rule", {"type": "object", "tag": "other", "fields": {}}, "unknown tag"),
        ("model", "rule", {"type": "other"}, "unknown value type"),
        ("model", "rule", {"type": "npy", "member": "absent"}, "absent"),
        ("model", "scoring", {"type": "reference", "tag": "os:getcwd"}, "unknown tag"),
        ("model", "scoring", {"type": "reference", "tag": "code"}, "only inside a pickle"),
        ("decision-rule", "positive_class", 2, "positive_class must be in range"),
        ("decision-rule", "threshold", "0.5", "expected a number"),
        ("decision-rule", "threshold", {"type": "float", "arguments": ["nan"]}, "finite"),
        ("decision-rule", "class_weights", encode_array([1.0, 1.0], "<f8"), "2 dimensions"),
        ("ensemble", "views", ["matrix"], "'members' must have size 7"),
        ("ensemble", "views", ["rows"] * 7, "expected one of"),
        ("ensemble", "learners", [1] * 7, "must be classifiers"),
        ("feature-pipeline", "matrix_encoder", None, "requires a matrix_encoder"),
        ("tfidf-encoder", "source_index", 99, "source indices must be in range"),
        ("tfidf-encoder", "idf", encode_array([1.0], "<f8"), "'terms' must have size"),
        ("tfidf-encoder", "idf", encode_array([None], "<f8"), "invalid items"),
        ("matrix-encoder", "bounded_columns", encode_array([99]), "bounded_columns"),
        ("matrix-encoder", "column_count", 1, "column_count"),
        ("forest", "root_indices", encode_array([-1]), "root_indices must be in range"),
        ("forest", "root_indices", encode_array([0.0], "<f8"), "dtype of kind"),
        ("text-parser", "token_pattern", "(", "token_pattern"),
    ],
)
def test_invalid_field_raises_input_error(archive, tag, field, value, message):
    archive.get_fields(tag)[field] = value
    with pytest.raises(CorruptArchiveError, match=message):
        read_archive(archive.to_bytes(), allow_pickle=False)


@pytest.mark.parametrize(("tag", "field"), [("model", "rule"), ("forest", "missing_rank")])
def test_missing_field_raises_input_error(archive, tag, field):
    del archive.get_fields(tag)[field]
    with pytest.raises(CorruptArchiveError, match=f"{tag} lacks the fields.*{field}"):
        read_archive(archive.to_bytes(), allow_pickle=False)


@pytest.mark.parametrize(
    ("tag", "field", "value", "message"),
    [
        ("forest", "right_child_offsets", -1, "right_child_offsets"),  # would never terminate
        ("forest", "right_child_offsets", 10**6, "right children"),
        ("forest", "split_columns", 10**6, "split_columns"),
        ("tfidf-encoder", "term_indices", 10**8, "sorted"),
        ("sparse-linear", "coefficients", np.nan, "finite"),
    ],
)
def test_invalid_array_item_raises_input_error(archive, tag, field, value, message):
    name = archive.get_fields(tag)[field]["member"]
    array = np.load(io.BytesIO(archive.members[name]))
    array[0] = value
    np.save(buffer := io.BytesIO(), array)
    archive.members[name] = buffer.getvalue()
    with pytest.raises(CorruptArchiveError, match=message):
        read_archive(archive.to_bytes(), allow_pickle=False)


def test_invalid_lightgbm_text_raises_input_error(archive):
    archive.members[archive.get_fields("boosted-trees")["booster"]["member"]] = b"invalid"
    with pytest.raises(CorruptArchiveError, match="LightGBM"):
        read_archive(archive.to_bytes(), allow_pickle=False)


def test_corrupt_archive_error_can_be_pickled():
    error = CorruptArchiveError("reason")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
