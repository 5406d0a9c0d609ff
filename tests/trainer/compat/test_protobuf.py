"""The private parts of protobuf behave as `trainer.compat.protobuf` assumes."""

import pytest
from google.protobuf import text_format
from google.protobuf.duration_pb2 import Duration

from trainer.compat import protobuf as compat


def test_outermost_unknown_fields_are_reported_with_their_lines():
    lines = ["seconds: 1", "minutes: 2", "extra {", "  inner: 3", "}", "nanos: 4"]
    message, unknown_fields = Duration(), []
    compat.parse_text_lines(lines, message, unknown_fields.append)
    assert message == Duration(seconds=1, nanos=4)
    valid_names = ["seconds", "nanos"]
    assert unknown_fields == [("minutes", 2, valid_names), ("extra", 3, valid_names)]


def test_parse_error_reason_omits_the_position():
    with pytest.raises(text_format.ParseError) as error:
        compat.parse_text_lines(["seconds: soon"], Duration(), print)
    assert str(error.value).startswith("1:10 : ")
    assert compat.get_parse_error_reason(error.value) == str(error.value).removeprefix("1:10 : ")
