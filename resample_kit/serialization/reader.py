"""Decoding and validation of an archive."""

import io
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from resample_kit.exceptions import InputError, format_exception
from resample_kit.serialization.archive import CorruptArchiveError, unpack_archive
from resample_kit.serialization.field_types import require
from resample_kit.serialization.pickling import UnavailableScorer
from resample_kit.serialization.registry import build_object, get_record, resolve_reference
from resample_kit.serialization.scalars import SCALAR_CODECS

# Named by a string, because that module is in a higher layer.
_PARSE_BOOSTER = "resample_kit.classifiers.boosting:parse_booster"
# The type of the items of an inline array, by `dtype.kind`. An object array takes any.
_ITEM_TYPES = {"b": bool, "i": int, "u": int, "f": float, "U": str, "T": str}


def read_archive(content: bytes, *, allow_pickle: bool) -> Any:
    """Return the object in the archive `content`, or raise InputError.

    With `allow_pickle=False`, only classes in the table of records are instantiated, and no code
    from the archive is executed.
    """
    archive = unpack_archive(content)
    try:
        is_object = isinstance(archive.root, dict) and archive.root.get("type") == "object"
        require(is_object, "the root must be an object")
        return _ArchiveReader(archive.members, allow_pickle).decode_value(archive.root)
    except InputError:
        raise
    except ValueError as error:
        raise CorruptArchiveError(str(error)) from error
    # These come from a manifest whose JSON has an invalid structure.
    except (TypeError, LookupError, AttributeError, ArithmeticError, EOFError) as error:
        raise CorruptArchiveError(format_exception(error)) from error


class _ArchiveReader:
    def __init__(self, members: Mapping[str, bytes], allow_pickle: bool) -> None:
        self.members = members
        self.allow_pickle = allow_pickle

    def decode_value(self, encoded: Any) -> Any:
        if isinstance(encoded, list):
            return [self.decode_value(item) for item in encoded]
        if not isinstance(encoded, dict):
            return encoded
        match encoded["type"]:
            case "object":
                record = get_record(encoded["tag"])
                fields = encoded["fields"].items()
                values = {name: self.decode_value(value) for name, value in fields}
                return build_object(record, values)
            case "tuple":
                return tuple(self.decode_value(encoded["items"]))
            case "dict":
                return dict(self.decode_value(encoded["items"]))
            case "ordered-dict":
                return OrderedDict(self.decode_value(encoded["items"]))
            case "array":
                return self._decode_inline_array(encoded)
            case "npy":
                member = io.BytesIO(self.members[encoded["member"]])
                return np.lib.format.read_array(member, allow_pickle=False)
            case "numpy-scalar":
                return self.decode_value(encoded["array"])[()]
            case "csr-matrix":
                arrays = tuple(self.decode_value(encoded["arrays"]))
                matrix = csr_matrix(arrays, shape=tuple(encoded["shape"]))
                matrix.check_format(full_check=True)
                return matrix
            case "data-frame":
                return self._decode_frame(encoded)
            case "lightgbm":
                return resolve_name(_PARSE_BOOSTER)(self.members[encoded["member"]].decode())
            case "reference":
                require(encoded["tag"] != "code", "code is valid only inside a pickle member")
                return resolve_reference(encoded["tag"])
            case "partial":
                function, args, keywords = self.decode_value(encoded["arguments"])
                return partial(function, *args, **keywords)
            case "pickle":
                return self._decode_pickle(encoded)
            case "scorer":
                return self._decode_scorer(encoded)
            case name:
                require(name in SCALAR_CODECS, f"unknown value type {name!r}")
                return SCALAR_CODECS[name].from_arguments(*self.decode_value(encoded["arguments"]))

    def _decode_inline_array(self, encoded: dict[str, Any]) -> np.ndarray:
        dtype, items = np.dtype(encoded["dtype"]), self.decode_value(encoded["items"])
        if dtype.kind == "O":  # np.array would turn tuples into a second axis
            return np.fromiter(items, object, len(items)).reshape(encoded["shape"])
        item_type = _ITEM_TYPES[dtype.kind]
        require(all(type(item) is item_type for item in items), f"invalid items for dtype {dtype}")
        return np.array(items, dtype).reshape(encoded["shape"])

    def _decode_frame(self, encoded: dict[str, Any]) -> pd.DataFrame:
        def decode_vector(vector: dict[str, Any]) -> pd.Series:
            values, name = self.decode_value(vector["values"]), self.decode_value(vector["name"])
            return pd.Series(values, dtype=vector["dtype"], name=name)

        columns = map(decode_vector, encoded["columns"])
        index = pd.Index(decode_vector(encoded["index"]))
        return pd.DataFrame({column.name: column.set_axis(index) for column in columns}, index)

    def _decode_pickle(self, encoded: dict[str, Any]) -> Any:
        class_name, content = encoded["class"], self.members[encoded["member"]]
        if not self.allow_pickle:
            raise InputError(
                f"This export contains a pickled {class_name}, and unpickling can execute code. "
                "If you trust the file, load it with allow_pickle=True."
            )
        try:
            return pickle.loads(content)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The pickled {class_name} in this export does not load "
                f"({format_exception(error)}). Install the packages and versions that it was "
                "written with, or tune again."
            ) from error

    def _decode_scorer(self, encoded: dict[str, Any]) -> Any:
        """Return the scorer, or a placeholder if it cannot be loaded: predicting needs none."""
        name = str(encoded["name"])
        if encoded["member"] is None:
            reason = "It was not stored in this file: use the model.joblib of the original run."
            return UnavailableScorer(reason, name)
        content = self.members[encoded["member"]]
        if not self.allow_pickle:
            reason = "It is a pickle: if you trust the file, load it with allow_pickle=True."
            return UnavailableScorer(reason, name, content)
        try:
            return pickle.loads(content)
        except Exception as error:
            return UnavailableScorer(f"It does not load: {format_exception(error)}.", name, content)
