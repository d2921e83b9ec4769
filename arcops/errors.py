"""The exceptions that arcops raises. Each message names the place, the cause and the remedy."""

RECORD_AGAIN = "If the change is intended, record again."


class ArcopsError(Exception):
    """Bad usage or input. Commands print the message and exit 2."""


class TapeError(ArcopsError):
    """A tape cannot be written or read."""


class ReplayMismatch(BaseException):
    """A replayed run did something other than what its tape holds.

    SDKs and retry loops catch `Exception`, so this derives from `BaseException`.
    A run that swallows it anyway fails when it ends.
    """

    def __init__(self, message: str, *, site: str | None = None, path: str | None = None) -> None:
        super().__init__(message)
        self.site = site
        self.path = path
