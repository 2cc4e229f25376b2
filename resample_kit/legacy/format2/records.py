"""The entry point that `stored.restore` calls for each record of a format-2 pickle."""

from typing import Any

from resample_kit.exceptions import InputError
from resample_kit.legacy.bytecode import check_no_stubs, restore_code_or_stub
from resample_kit.legacy.format2.conversions import CONVERSIONS, State
from resample_kit.serialization.registry import create_object, get_record, resolve_reference

CODE_FACTORY_NAME = "stored_code"
METADATA_ROUTING_ATTRIBUTE = "_metadata_request"  # set by scikit-learn's `set_fit_request`


def restore(name: str, state: State | None = None) -> Any:
    """Return the current object for a record. Without `state`, return its class or factory.

    Pickle restores a record's attributes before the record, so `state` holds current objects.
    """
    if name == CODE_FACTORY_NAME:
        return restore_code_or_stub
    if name not in CONVERSIONS:
        raise InputError(f"Format 2 has no record named {name!r}, so this file is corrupt.")
    conversion = CONVERSIONS[name]
    target = resolve_reference(conversion.tag)
    if state is None:
        return target
    attributes = conversion.convert_state(state)
    stored_attributes = get_record(conversion.tag).attribute_names.values()
    if METADATA_ROUTING_ATTRIBUTE in state and METADATA_ROUTING_ATTRIBUTE in stored_attributes:
        attributes[METADATA_ROUTING_ATTRIBUTE] = state[METADATA_ROUTING_ATTRIBUTE]
    check_no_stubs(attributes)
    return create_object(target, **attributes)
