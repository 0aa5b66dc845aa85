"""Operations that go on while their caller does something else."""

from collections.abc import Generator
from typing import Any, NamedTuple

from . import _native, errors, waiting


class Result(NamedTuple):
    """What became of one operation."""

    error: errors.Error | None
    size: int  # The bytes moved.
    value: int  # For an atomic, the word before it.
    notice: int | None  # For a receive that has taken a notice.


class Batch:
    """What Connection.submit() returns. It uses its operations' memory in place until it finishes.

    One thread or task at a time may wait for it.
    """

    def __init__(self, native: _native.Batch) -> None:
        self._native = native

    def done(self) -> bool:
        return self._native.wait(0)

    def wait(self, timeout: float | None = None) -> None:
        """Raises the error of the first operation that failed. After Timeout, the batch goes on."""
        waiting.wait(self._native, timeout)
        self._native.check()

    def __await__(self) -> Generator[Any, None, None]:
        """As wait(). The batch goes on if the task is cancelled."""
        yield from waiting.wait_async(self._native).__await__()
        self._native.check()

    def cancel(self) -> None:
        """Frees the memory now. Operations that have begun go on with copies."""
        self._native.cancel()

    def results(self) -> list[Result]:
        """One for each operation, in order. Empty until the batch has finished."""
        events = self._native.events() if self.done() else []
        return [Result(errors.from_code(status) if status else None, size,
                       0 if is_notice else value, value if is_notice else None)
                for status, size, value, is_notice in events]
