"""Errors that a user can act on. The commands print their messages with no traceback."""


class DemitasseError(Exception):
    """The base class of errors that are caused by the user's input, not by a bug."""


class DataError(DemitasseError):
    """A data set or a source file is missing or damaged, or would be overwritten."""


class OptionRequiredError(DataError):
    """An error whose message advises an option of `datatools convert`."""


class ContentError(DataError):
    """One image file, array or record is invalid. The code that raises it may not know its name.

    Args:
        subject: A noun phrase for the input, such as "the image".
        reason: What is wrong with it, such as "is truncated or damaged".
    """

    def __init__(self, subject: str, reason: str) -> None:
        super().__init__(subject, reason)
        self.subject, self.reason = subject, reason

    def __str__(self) -> str:
        return self.format_message(self.subject)

    def format_message(self, location: object) -> str:
        """Return the message with `location`, such as a path or a record key, as its subject."""
        return f"{location} {self.reason}"
