"""Unpickling of format 1, which names classes by modules that no longer exist.

A class whose attributes were the same in format 2 resolves to its current class. Any other
resolves to a `Placeholder`. Each instance is then converted in place, because a user's own
pipeline or dictionary may refer to it.
"""

import io
from functools import cache
from types import CodeType
from typing import Any

from joblib.numpy_pickle import NumpyUnpickler

from resample_kit.legacy.bytecode import restore_code_or_stub
from resample_kit.legacy.format1.conversion import convert_object
from resample_kit.legacy.format2.records import restore
from resample_kit.results.record import JSONObject
from resample_kit.serialization import pickling

PACKAGE_PREFIX = "resample_kit."
# The classes and factories that have a format-2 record of the same name.
RECORD_NAMES = {
    *("Boosting", "NeighborsClassifier", "RBFNetwork", "Estimate"),
    *("ConfiguredSampler", "TableSampler", "Template", "GISMOTE", "SMOTECU", "SharedNeighbors"),
    *("smote", "borderline_smote", "adasyn", "smote_enn", "smote_tomek", "KMeansSMOTE"),
}
# Format 1's internal classes. A current class of the same module and name is a different one.
INTERNAL_MODULE_PREFIXES = (
    "resample_kit.estimator",
    "resample_kit.search.",
    "resample_kit.tables.",
)
EXPORT_CLASS_NAMES = ("Model", "SamplerSearchCV")


class Placeholder:
    """The attributes of an instance of a removed class. Each subclass has that class's name."""


def unpickle_format1(pickled: bytes, result: JSONObject) -> Any:
    """Return the converted content of a `pickle`, `cloudpickle` or `joblib` file.

    `result` is the result.json of its run, or empty if that is unknown.
    """
    unpickler = _Unpickler(pickled)
    root = unpickler.load()
    if isinstance(root, Placeholder) and type(root).__name__ not in EXPORT_CLASS_NAMES:
        raise TypeError(f"a format-1 {type(root).__name__} is not an export")
    # The memo lists every object before its attributes, which must be converted first.
    for instance in reversed(unpickler.memo.values()):
        name = unpickler.class_names.get(type(instance))
        if name == "SamplerSearchCV":  # its state is a nested pickle
            vars(instance).update(unpickle_format1(vars(instance).pop("pickled"), {}))
        if name and (converted := convert_object(name, instance, result)) is not None:
            object.__setattr__(instance, "__class__", type(converted))
            object.__setattr__(instance, "__dict__", vars(converted))
    return root


class _Unpickler(NumpyUnpickler):
    def __init__(self, pickled: bytes) -> None:
        super().__init__("", io.BytesIO(pickled), ensure_native_byte_order=True)
        self.class_names: dict[object, str] = {}  # the format-1 name of each class to convert

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("cloudpickle") and name == "_builtin_type":
            get_type = super().find_class(module, name)
            return lambda type_name: _make_code if type_name == "CodeType" else get_type(type_name)
        if not module.startswith(PACKAGE_PREFIX):
            return super().find_class(module, name)
        if name in RECORD_NAMES:
            resolved = restore(name)
        elif module.startswith(INTERNAL_MODULE_PREFIXES):
            resolved = _make_placeholder_class(name)
        else:
            try:
                return super().find_class(module, name)
            except ImportError, AttributeError:
                resolved = _make_placeholder_class(name)
        self.class_names[resolved] = name
        return resolved


@cache
def _make_placeholder_class(name: str) -> type:
    return type(name, (Placeholder,), {})


def _make_code(*code_arguments: Any) -> CodeType:
    """Infer the Python version, which format 1 did not record, from the function prologue.

    No earlier version has the same prologue as the running one.
    """
    bytecode = next(argument for argument in code_arguments if isinstance(argument, bytes))
    prologue = (lambda: None).__code__.co_code[:4]
    python_version = pickling.PYTHON_VERSION if prologue in bytecode else "3.14 or earlier"
    return restore_code_or_stub(python_version, *code_arguments)
