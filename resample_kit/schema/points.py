"""Cells that contain two coordinates: POINT (2.86 48.49), (48.49, 2.86) or 48.49, 2.86."""

import re
from collections.abc import Sequence
from math import nan

import numpy as np

from resample_kit.io.cells import cell_to_text

COORDINATE = r"([-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
POINT_PATTERN = re.compile(
    rf"""\s* (?: (?:SRID=\d+;)? POINT\ ?\( | [(\[] )? \s*
    {COORDINATE} (?:\s*,\s*|\s+) {COORDINATE} \s* [)\]]? \s*""",
    re.VERBOSE | re.IGNORECASE,
)


def match_point(cell: object) -> re.Match[str] | None:
    return POINT_PATTERN.fullmatch(cell_to_text(cell))


def parse_coordinate(cell: object, axis: int) -> float:
    """Return the first (`axis` 0) or second (1) number of the point in `cell`, or NaN."""
    return float(match[axis + 1]) if (match := match_point(cell)) else nan


def looks_like_point(cell: object) -> bool:
    """Return whether `cell` is a point, rather than a number such as 1,5 or two integer codes."""
    match = match_point(cell)
    return match is not None and ("point" in match[0].lower() or match[0].count(".") == 2)


def format_points(coordinates: np.ndarray, examples: Sequence[object]) -> Sequence[object]:
    """Return `coordinates`, of shape (rows, 2), with the type and the format of `examples`."""
    if not isinstance(examples[0], str | bytes):
        return coordinates.tolist()
    matches = [match for cell in examples if (match := match_point(cell))]
    digits = max(len(text.partition(".")[2]) for match in matches for text in match.groups())
    text, (x_start, x_end), (y_start, y_end) = matches[0].string, *map(matches[0].span, (1, 2))
    return [
        f"{text[:x_start]}{x:.{digits}f}{text[x_end:y_start]}{y:.{digits}f}{text[y_end:]}"
        for x, y in coordinates.tolist()
    ]
