"""Text escaping and file output for matplotlib figures."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from resample_kit.utils.files import atomic_write
from resample_kit.utils.text import escape_unprintable


def escape_text(text: object) -> str:
    """Escape mathtext delimiters, and characters for which the default font has no glyph."""
    glyphs = get_font(findfont(FontProperties())).get_charmap()
    characters = (
        character if ord(character) in glyphs else ascii(character)[1:-1]
        for character in escape_unprintable(text)
    )
    return "".join(characters).replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically, in the format of the suffix of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, dpi=150)
