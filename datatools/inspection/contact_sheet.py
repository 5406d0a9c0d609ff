"""Draws a contact sheet: a labelled row of thumbnails for each class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw

from datatools.inspection.fonts import FONT_SIZE, Font, find_font_for_text, get_default_font
from datatools.inspection.thumbnails import upscale_image
from datatools.utils.log import get_logger

logger = get_logger(__name__)

MAX_THUMBNAIL_SIDE = 96
_GAP, _MARGIN, _MAX_NAME_WIDTH = 4, 16, 220  # in pixels
_BACKGROUND_COLOR = "white"
_TEXT_COLOR = "#1c1917"
_SECONDARY_TEXT_COLOR = "#78716c"
_BORDER_COLOR = "#d6d3d1"


@dataclass(frozen=True)
class ClassRow:
    label: int
    name: str  # empty if only the label is known
    thumbnails: Sequence[Image.Image]


def draw_contact_sheet(
    title: str, rows: Sequence[ClassRow], font: Font | None = None
) -> Image.Image:
    """Draw the rows, wrapped into as many columns as keep the sheet roughly square.

    Args:
        title: The text above the rows.
        rows: One row for each class.
        font: The font for the title and names. By default each gets one that has its glyphs.
    """
    default_font = get_default_font()
    fonts = [font or find_font_for_text(row.name) for row in rows]
    if None in fonts:
        name = rows[fonts.index(None)].name
        logger.info(f"no installed font has the glyphs of {name!r}; name one with --font")
    names = [
        _truncate_name(row.name, row_font) if row_font else ""
        for row, row_font in zip(rows, fonts, strict=True)
    ]
    name_fonts = [row_font or default_font for row_font in fonts]
    label_width = math.ceil(max(default_font.getlength(str(row.label)) for row in rows))
    name_width = max(
        name_font.getlength(name) for name, name_font in zip(names, name_fonts, strict=True)
    )
    indent = label_width + math.ceil(name_width) + 5 * _GAP

    image_rows = [
        [upscale_image(thumbnail, MAX_THUMBNAIL_SIDE) for thumbnail in row.thumbnails]
        for row in rows
    ]
    images = [image for image_row in image_rows for image in image_row]
    cell_width = max((image.width for image in images), default=0) + _GAP
    row_height = max([FONT_SIZE, *(image.height for image in images)]) + _GAP
    column_width = indent + cell_width * max(map(len, image_rows)) + _MARGIN
    column_count = max(1, round(math.sqrt(len(rows) * row_height / column_width)))
    rows_per_column = math.ceil(len(rows) / column_count)
    title_font = font or find_font_for_text(title) or default_font
    width = max(
        math.ceil(len(rows) / rows_per_column) * column_width, title_font.getlength(title) + _MARGIN
    )
    header_height = 2 * _MARGIN + FONT_SIZE
    height = header_height + rows_per_column * row_height + _MARGIN

    sheet = Image.new("RGB", (_MARGIN + math.ceil(width), height), _BACKGROUND_COLOR)
    canvas = ImageDraw.Draw(sheet)
    canvas.text((_MARGIN, _MARGIN), title, _TEXT_COLOR, title_font)
    for row_index, (row, name, name_font) in enumerate(zip(rows, names, name_fonts, strict=True)):
        left = _MARGIN + row_index // rows_per_column * column_width
        top = header_height + row_index % rows_per_column * row_height
        baseline = top + (row_height + FONT_SIZE) // 2 - _GAP
        label_color = _SECONDARY_TEXT_COLOR if name else _TEXT_COLOR
        canvas.text((left + label_width, baseline), str(row.label), label_color, default_font, "rs")
        canvas.text((left + label_width + 2 * _GAP, baseline), name, _TEXT_COLOR, name_font, "ls")
        for cell_index, image in enumerate(image_rows[row_index]):
            x = left + indent + cell_index * cell_width + (cell_width - image.width) // 2
            y = top + (row_height - image.height) // 2
            canvas.rectangle((x - 1, y - 1, x + image.width, y + image.height), _BORDER_COLOR)
            sheet.paste(image, (x, y))
    return sheet


def _truncate_name(name: str, font: Font) -> str:
    text = " ".join(name.split())[:_MAX_NAME_WIDTH]
    while font.getlength(text) > _MAX_NAME_WIDTH:
        text = text.removesuffix("…")[:-1] + "…"
    return text
