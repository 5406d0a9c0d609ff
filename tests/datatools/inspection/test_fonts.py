import pytest

import datatools
from datatools.inspection import fonts


def test_non_latin_text_uses_fallback_font():
    try:
        font = fonts.load_font("DejaVuSans.ttf")
    except datatools.DataError:
        pytest.skip("needs the DejaVu fonts")
    assert fonts.find_font_for_text("кошка γάτα") is font
    assert fonts.find_font_for_text("cat 2") is fonts.get_default_font()
