"""Encoding of an object as an archive."""

import io
import math
from collections import OrderedDict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from resample_kit.exceptions import InputError
from resample_kit.serialization.archive import Archive, pack_archive
from resample_kit.serialization.field_types import (
    Attribute,
    FieldType,
    Pickled,
    Record,
    Scorer,
    is_booster,
)
from resample_kit.serialization.pickling import UnavailableScorer, dump_pickle
from resample_kit.serialization.registry import (
    check_consistency,
    find_record,
    find_reference_tag,
    validate_fields,
)
from resample_kit.serialization.scalars import SCALAR_CODECS, SCALAR_NAMES

# Smaller arrays go in the manifest: a wide table has thousands, and a member has a fixed overhead.
MAX_INLINE_ARRAY_SIZE = 64
_NULLABLE_DTYPES = {"str", "string", "boolean", "Int64", "Float64"}


class PickleRequiredError(InputError):
    """A value of type `type_name` can only be stored as a pickle, which is not allowed."""

    def __init__(self, type_name: str) -> None:
        super().__init__(type_name)  # so that it can be pickled
        self.type_name = type_name

    def __str__(self) -> str:
        return (
            f"This model cannot be exported without pickle, because it contains a "
            f"{self.type_name}. Use the run's model.joblib, or tune again with a classifier that "
            "needs no pickle: auto, logreg, knn or rbf-net."
        )


def write_archive(value: object, *, allow_pickle: bool, compress: bool = False) -> bytes:
    """Return the archive of the stored object `value`."""
    writer = ArchiveWriter(allow_pickle=allow_pickle)
    return pack_archive(Archive(writer.encode_value(value), writer.members), compress=compress)


class ArchiveWriter:
    """Encodes values as JSON, and collects the members that the JSON refers to."""

    def __init__(self, *, allow_pickle: bool) -> None:
        self.allow_pickle = allow_pickle
        self.omitted_scorers: list[str] = []
        self._member_names: dict[tuple[str, bytes], str] = {}

    @property
    def members(self) -> dict[str, bytes]:
        return {name: content for (_, content), name in self._member_names.items()}

    def encode_value(self, value: Any) -> Any:
        """Return the JSON encoding of `value`. Types are matched exactly, not by subclass."""
        value_type = type(value)
        if value is None or value_type in (bool, int, str):
            return value
        if value_type is float and math.isfinite(value):
            return value
        if value_type is list:
            return self._encode_items(value)
        if value_type is tuple:
            return {"type": "tuple", "items": self._encode_items(value)}
        if value_type in (dict, OrderedDict):
            items = [self._encode_items(item) for item in value.items()]
            return {"type": "dict" if value_type is dict else "ordered-dict", "items": items}
        if value_type is np.ndarray:
            return self._encode_array(value)
        if isinstance(value, np.generic):
            return {"type": "numpy-scalar", "array": self._encode_array(np.asarray(value))}
        if scalar_name := SCALAR_NAMES.get(value_type):
            arguments = SCALAR_CODECS[scalar_name].to_arguments(value)
            return {"type": scalar_name, "arguments": self._encode_items(arguments)}
        if (record := find_record(value_type)) and self._can_use_record(record, value):
            return self._encode_object(record, value)
        if value_type is csr_matrix:
            arrays = self._encode_items([value.data, value.indices, value.indptr])
            return {"type": "csr-matrix", "shape": [*map(int, value.shape)], "arrays": arrays}
        if value_type is pd.DataFrame and _is_simple_frame(value):
            return self._encode_frame(value)
        if is_booster(value):
            model_text = value.model_to_string(num_iteration=-1)
            member = self._add_member("lightgbm/{}.txt", model_text.encode())
            return {"type": "lightgbm", "member": member}
        if tag := find_reference_tag(value):
            return {"type": "reference", "tag": tag}
        if value_type is partial and find_reference_tag(value.func):
            parts = [value.func, value.args, value.keywords]
            return {"type": "partial", "arguments": self._encode_items(parts)}
        return self._encode_pickle(value, value_type.__name__)

    def _encode_items(self, items: Any) -> list[Any]:
        return [self.encode_value(item) for item in items]

    def _add_member(self, name_template: str, content: bytes) -> str:
        """Return the name of the member with `content`. Equal contents share one member."""
        name = name_template.format(len(self._member_names))
        return self._member_names.setdefault((name_template, content), name)

    def _can_use_record(self, record: Record, instance: object) -> bool:
        """Return False for a third-party `instance` with state that `record` does not describe."""
        if not record.is_third_party:
            return True
        stored_names = {attribute: name for name, attribute in record.attribute_names.items()}
        attributes = vars(instance)
        if self.allow_pickle and attributes.keys() - stored_names.keys():
            return False
        values = {stored_names[key]: attributes[key] for key in attributes if key in stored_names}
        try:
            check_consistency(record, instance, validate_fields(record, values))
        except ValueError:
            return False
        return True

    def _encode_object(self, record: Record, instance: Any) -> dict[str, Any]:
        if hasattr(instance, "prepare_for_storage"):
            instance = instance.prepare_for_storage()
        attribute_names, field_types = record.attribute_names, record.all_fields
        present = {name for name in field_types if attribute_names[name] in vars(instance)}
        names = [*record.fields]
        if present.issuperset(record.fitted):  # an interrupted fit is stored as unfitted
            names += record.fitted
        names += [name for name in record.optional if name in present]
        values = {name: getattr(instance, attribute_names[name]) for name in names}
        # Validating here ensures that everything written can be read.
        values = validate_fields(record, values)
        check_consistency(record, instance, values)
        fields = {
            name: self._encode_field(value, field_types[name], instance)
            for name, value in values.items()
        }
        return {"type": "object", "tag": record.tag, "fields": fields}

    def _encode_field(self, value: object, field_type: FieldType, owner: object) -> Any:
        if isinstance(field_type, Attribute):
            field_type = field_type.value_type
        if isinstance(field_type, Pickled):
            return self._encode_pickle(value, type(owner).__name__)
        if isinstance(field_type, Scorer) and callable(value):
            return self._encode_scorer(value)
        return self.encode_value(value)

    def _encode_array(self, array: np.ndarray) -> dict[str, Any]:
        is_json_dtype = array.dtype.kind in "biuU" or array.dtype.char in "efd"
        # Column-major order is preserved, because it affects the rounding of matrix products.
        is_column_major = array.flags.f_contiguous and not array.flags.c_contiguous
        is_small = array.size <= MAX_INLINE_ARRAY_SIZE
        if array.dtype.hasobject or (is_json_dtype and is_small and not is_column_major):
            return {
                "type": "array",
                "dtype": "T" if array.dtype.kind == "T" else array.dtype.str,
                "shape": list(array.shape),
                "items": self._encode_items(array.ravel().tolist()),
            }
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        return {"type": "npy", "member": self._add_member("arrays/{}.npy", buffer.getvalue())}

    def _encode_frame(self, frame: pd.DataFrame) -> dict[str, Any]:
        def encode_vector(vector: pd.Series | pd.Index) -> dict[str, Any]:
            is_numpy = isinstance(vector.dtype, np.dtype)
            values = vector.to_numpy() if is_numpy else vector.to_numpy(object, na_value=None)
            return {
                "name": self.encode_value(vector.name),
                "dtype": str(vector.dtype),
                "values": self._encode_array(values),
            }

        return {
            "type": "data-frame",
            "index": encode_vector(frame.index),
            "columns": [encode_vector(column) for _, column in frame.items()],
        }

    def _encode_pickle(self, value: object, type_name: str) -> dict[str, Any]:
        if not self.allow_pickle:
            raise PickleRequiredError(type_name)
        member = self._add_member("pickles/{}.pkl", dump_pickle(value))
        return {"type": "pickle", "class": type_name, "member": member}

    def _encode_scorer(self, scorer: object) -> dict[str, Any]:
        name, content = getattr(scorer, "__name__", None) or repr(scorer), None
        if not self.allow_pickle:
            self.omitted_scorers.append(name)
        elif isinstance(scorer, UnavailableScorer):
            content = scorer.pickle_content
        else:
            content = dump_pickle(scorer)
        member = None if content is None else self._add_member("pickles/{}.pkl", content)
        return {"type": "scorer", "name": name, "member": member}


def _is_simple_frame(frame: pd.DataFrame) -> bool:
    """Return whether the names, dtypes and values of its vectors fully describe `frame`."""
    has_simple_dtypes = all(
        isinstance(dtype, np.dtype) or str(dtype) in _NULLABLE_DTYPES
        for dtype in [frame.index.dtype, *frame.dtypes]
    )
    has_flat_axes = frame.index.nlevels == frame.columns.nlevels == 1
    return has_simple_dtypes and has_flat_axes and frame.columns.is_unique and not frame.attrs
