"""The handling of an invalid file, line or record: raise an error, or log and skip it."""

from dataclasses import dataclass

from datatools.errors import DataError, OptionRequiredError
from datatools.utils.log import get_logger

logger = get_logger(__name__)

_SKIP_ADVICE = "Fix it, or pass --skip-bad to leave it out."


@dataclass
class ErrorPolicy:
    """Decides whether an invalid input stops the work.

    Attributes:
        skip_errors: Whether invalid inputs are logged and skipped.
        skipped_count: The number of inputs skipped so far.
        advice: Replaces the advice to pass `--skip-bad`, for a command without that option.
    """

    skip_errors: bool = False
    skipped_count: int = 0
    advice: str | None = None

    def handle_error(self, message: str, advice: str | None = None) -> None:
        """Log and count one invalid input, or raise an error for it.

        Args:
            message: Names the input and its defect, with no final period.
            advice: The next step, if it is more specific than the policy's.

        Raises:
            DataError: Unless `skip_errors`. It is an `OptionRequiredError` unless the policy has
                its own `advice`.
        """
        if not self.skip_errors:
            error_type = DataError if self.advice else OptionRequiredError
            raise error_type(f"{message}. {advice or self.advice or _SKIP_ADVICE}")
        self.skipped_count += 1
        logger.info(f"skipped: {message}")
