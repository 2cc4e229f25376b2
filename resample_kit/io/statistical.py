"""Reading of Stata, SAS and SPSS files, with ReadStat."""

import codecs
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import pandas as pd
lazy import pyreadstat

from resample_kit.exceptions import InputError, format_exception
from resample_kit.io.cells import clean_cell
from resample_kit.io.compression import get_format_suffix
from resample_kit.io.formats import STATISTICAL_FORMATS


def read_statistical_file(path: Path, content: bytes, encoding: str | None) -> pd.DataFrame:
    """Return the table in `content`, whose format is one of `STATISTICAL_FORMATS`."""
    suffix, file = get_format_suffix(path), BytesIO(content)
    try:
        encoding = encoding and codecs.lookup(encoding).name  # a spelling that iconv also knows
        match suffix:
            case ".dta":
                frame, metadata = pyreadstat.read_dta(file, encoding=encoding)
            case ".sas7bdat":
                frame, metadata = pyreadstat.read_sas7bdat(file, encoding=encoding)
            case ".xpt":  # the format records no encoding
                frame, metadata = pyreadstat.read_xport(file, encoding=encoding or "ISO-8859-1")
            case ".por":
                frame, metadata = pyreadstat.read_por(file)
            case _:
                frame, metadata = pyreadstat.read_sav(file, encoding=encoding)
    except Exception as error:  # these readers raise many exception types
        raise InputError(
            f"{path} cannot be read as a {STATISTICAL_FORMATS[suffix]} file "
            f"({format_exception(error)}). Export it as CSV or Parquet."
        ) from error
    assert isinstance(frame, pd.DataFrame)
    for name, labels in metadata.variable_value_labels.items():
        frame[name] = _apply_value_labels(frame[name], labels)
    return frame.infer_objects()


def _apply_value_labels(column: pd.Series, labels: Mapping[float, str]) -> pd.Series:
    """Return `column` as categories if most of its distinct values have `labels`.

    Otherwise it is a measurement with a few special values, such as 89 for "89 or older".
    """
    codes = sorted({*column.dropna().unique(), *labels}, key=lambda code: (type(code) is str, code))
    if len(labels) < 2 or len(labels) <= len(codes) / 2:
        return column
    names = {code: labels.get(code, clean_cell(code)) for code in codes}
    categories = pd.CategoricalDtype(list(dict.fromkeys(names.values())), ordered=True)
    return column.map(names).astype(categories)
