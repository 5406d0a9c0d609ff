"""Parsing labels."""

from hypothesis import given
from hypothesis import strategies as st

from datatools.sources.labels.parsing import parse_integer_label


@given(st.integers(0, 999_999), st.sampled_from(["{}", "{}.0", "{},00", "+{}", "{:07}", "{:.18e}"]))
def test_integers_are_parsed_in_any_notation(number, spelling):
    assert parse_integer_label(spelling.format(number)) == number
