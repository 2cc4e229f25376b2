"""Conversion of the result.json of earlier formats."""

from resample_kit.results.record import JSONObject
from resample_kit.stored import FORMAT_VERSION

FORMAT1_ROW_RETAINING_CLASSIFIERS = ("knn", "svm")


def upgrade_result(result: JSONObject) -> JSONObject:
    """Return `result` in the current format, with its original version as `upgraded_from`.

    Existing entries are unchanged, and those that its format never measured stay absent.
    """
    version = result.get("format_version")
    if version not in (1, 2):
        return result
    if version == 1:
        result = _add_format2_entries(result)
    original_version = result.get("upgraded_from", version)
    return result | {"format_version": FORMAT_VERSION, "upgraded_from": original_version}


def get_relevant_versions(result: JSONObject) -> dict[str, str]:
    """Return the package versions in `result` on which its model's predictions depend.

    For an upgraded run that excludes resample-kit, since conversion preserves the predictions.
    """
    versions = dict(result.get("versions", {}))
    if "upgraded_from" in result:
        versions.pop("resample-kit", None)
    return versions


def _add_format2_entries(result: JSONObject) -> JSONObject:
    classifiers = {member["classifier"] for member in result.get("model", ())}
    return result | {
        "threshold": None,
        "keeps_rows": [name for name in FORMAT1_ROW_RETAINING_CLASSIFIERS if name in classifiers],
        "data": result.get("data", {}) | {"weighted": False},
    }
