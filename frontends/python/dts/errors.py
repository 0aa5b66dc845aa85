"""The exceptions."""

from . import _native


class Error(Exception):
    """Its text names the cause. `code` is that of the C++ API in words, such as "out of bounds"."""

    code = ""


class InvalidArgument(Error, ValueError):
    """The call was refused, and nothing was sent."""


class AccessError(Error):
    """A region's bounds or rights forbid the operation, or the region is gone."""


class TooSmall(Error):
    """The message does not fit, and stays next."""


class Timeout(Error, TimeoutError):
    """The time is up."""


class ConnectionFailed(Error, ConnectionError):
    """The connection has failed, or could not be made."""


class Closed(Error, EOFError):
    """An end has closed the connection cleanly, or the listener or engine is closed."""


class ConfigError(Error):
    """The config is wrong."""


# The numbers of dts::Errc, which are stable.
TIMED_OUT, CLOSED = 7, 64
_CLASSES: dict[int, type[Error]] = {
    **dict.fromkeys((2, 3, 4), AccessError), **dict.fromkeys((1, 8), InvalidArgument),
    **dict.fromkeys((32, 33, *range(65, 96)), ConnectionFailed),
    6: TooSmall, TIMED_OUT: Timeout, CLOSED: Closed, 96: ConfigError}


def from_code(code: int, message: bytes = b"") -> Error:
    words = _native.describe_code(code)
    error = _CLASSES.get(code, Error)(message.decode(errors="replace") or words)
    error.code = words
    return error
