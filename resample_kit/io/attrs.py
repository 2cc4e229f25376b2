"""Diagnostics in a data frame's `attrs`, which pandas requires to be JSON-serializable."""

from collections.abc import Hashable, Sequence

import pandas as pd

from resample_kit.diagnostics import Diagnostic


def encode_diagnostics(diagnostics: Sequence[Diagnostic]) -> dict[Hashable, object]:
    """Return the `attrs` entries "notices" (the messages) and "notice_codes" (code by message)."""
    return {
        "notices": [diagnostic.message for diagnostic in diagnostics],
        "notice_codes": {diagnostic.message: diagnostic.code for diagnostic in diagnostics},
    }


def decode_diagnostics(data: pd.DataFrame | pd.Series) -> list[Diagnostic]:
    """Return the diagnostics that `read_table` recorded in `data.attrs`."""
    codes, messages = data.attrs.get("notice_codes", {}), data.attrs.get("notices", ())
    return [Diagnostic(codes.get(message, "input-file"), message) for message in messages]
