"""Finds an installed font that has the glyphs of a class name."""

import unicodedata
from functools import cache

from PIL import ImageFont

from datatools.errors import DataError

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

FONT_SIZE = 15
# Fonts with wide Unicode coverage on Linux, macOS and Windows. Pillow searches the system for them.
_FALLBACK_FONT_FILES = (
    *("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "wqy-zenhei.ttc", "FreeSerif.ttf"),
    *("Arial Unicode.ttf", "segoeui.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf", "LeelawUI.ttf"),
)
_UNASSIGNED_CHARACTER = "\U0010ffff"


@cache
def get_default_font() -> Font:
    return ImageFont.load_default(FONT_SIZE)


def load_font(filename: str) -> Font:
    """Load a font by path, or by file name from the system's font directories.

    Raises:
        DataError: The font is missing or unreadable.
    """
    font = _try_load_font(filename)
    if font is None:
        raise DataError(
            f"{filename} is not a font that can be read; give a .ttf, .otf or .ttc file"
        )
    return font


def find_font_for_text(text: str) -> Font | None:
    """Return the first font that has all the glyphs of `text`, or None."""
    if _has_glyphs(get_default_font(), text):
        return get_default_font()
    # Noto has a font for each script, and a character's Unicode name starts with its script.
    scripts = sorted({unicodedata.name(character, "").split(" ")[0].title() for character in text})
    filenames = (*_FALLBACK_FONT_FILES, *(f"NotoSans{script}-Regular.ttf" for script in scripts))
    return next(
        (font for font in map(_try_load_font, filenames) if font and _has_glyphs(font, text)), None
    )


@cache
def _try_load_font(filename: str) -> Font | None:
    try:
        return ImageFont.truetype(filename, FONT_SIZE)
    except OSError:
        return None


def _has_glyphs(font: Font, text: str) -> bool:
    characters = (character for character in text if not character.isspace())
    return all(
        _render_glyph(font, character) != _render_glyph(font, _UNASSIGNED_CHARACTER)
        for character in characters
    )


@cache
def _render_glyph(font: Font, character: str) -> bytes:
    return bytes(font.getmask(character))
