"""One connection's calls."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from . import _native, waiting
from ._native import RECEIVE_BYTES_DEFAULT, Message, Operation, RemoteSlice
from .batch import Batch, Result

if TYPE_CHECKING:
    from ._native import Memory


@dataclass(frozen=True)
class ConnectionInfo:
    state: str
    local: str
    peer: str
    path: str  # The path that carries the traffic.
    reason: str  # Why it is that one.
    paths: dict[str, str]  # Each path's state, by its name.
    shares: dict[str, float]  # The paths that are striping, each with its share, from 0 to 1.
    encrypted: list[str]  # The paths that are.
    is_protected: bool  # A standby is ready to take over.
    switch_count: int
    operations: int
    direct_bytes: int
    framed_bytes: int


class Connection:
    """Messages, writes, reads and atomics, once each and in order. Any thread may make any call.

    A call uses its memory in place, and never after it has returned or raised. One that times out,
    is interrupted or is cancelled may still take effect at the peer. A receive loses nothing.
    """

    def __init__(self, native: _native.Connection, regions: _native.Regions) -> None:
        self._native = native
        self._regions = regions
        # A batch would be cancelled if nothing held it.
        self._batches: collections.deque[Batch] = collections.deque()
        self._batches_lock = threading.RLock()

    def send(self, source: Memory, timeout: float | None = None) -> None:
        """A message longer than `eager_limit` waits for the peer's receive."""
        self._run(Operation.send(source), timeout)

    def receive(self, timeout: float | None = None,
                bytes_max: int = RECEIVE_BYTES_DEFAULT) -> Message:
        """The next message or notice. Raises Closed after the last."""
        for seconds in waiting.turns(timeout):
            message = self._native.receive(seconds, bytes_max)
            if message is not None:
                return message
        raise AssertionError("turns() never ends")

    def receive_into(self, into: Memory, timeout: float | None = None) -> Result:
        waiting.check_timeout(timeout)
        with self._receiving(into) as batch:
            batch.wait(timeout)
        return batch.results()[0]

    def write(self, source: Memory, to: RemoteSlice, notice: int | None = None,
              timeout: float | None = None) -> None:
        """With `notice`, one of the peer's receives yields it once the bytes are in place."""
        self._run(Operation.write(source, to, notice), timeout)

    def read(self, into: Memory, source: RemoteSlice, timeout: float | None = None) -> None:
        self._run(Operation.read(into, source), timeout)

    def fetch_add(self, word: RemoteSlice, addend: int, timeout: float | None = None) -> int:
        """Returns the word's earlier value."""
        return self._run(Operation.fetch_add(word, addend), timeout).results()[0].value

    def compare_swap(self, word: RemoteSlice, expected: int, desired: int,
                     timeout: float | None = None) -> int:
        """Returns the word's earlier value."""
        operation = Operation.compare_swap(word, expected, desired)
        return self._run(operation, timeout).results()[0].value

    def flush(self, timeout: float | None = None) -> None:
        """Returns once dts at the peer has all that was sent before."""
        self._run(Operation.flush(), timeout)

    async def send_async(self, source: Memory) -> None:
        await self._run_async(Operation.send(source))

    async def receive_async(self, bytes_max: int = RECEIVE_BYTES_DEFAULT) -> Message:
        return await waiting.take_async(
            self._native.start_receive(bytes_max),
            lambda late: self._native.put_back(self._regions, late, len(late), late.notice))

    async def receive_into_async(self, into: Memory) -> Result:
        with self._receiving(into) as batch:
            await batch
        return batch.results()[0]

    async def write_async(self, source: Memory, to: RemoteSlice, notice: int | None = None) -> None:
        await self._run_async(Operation.write(source, to, notice))

    async def read_async(self, into: Memory, source: RemoteSlice) -> None:
        await self._run_async(Operation.read(into, source))

    def submit(self, operations: Iterable[Operation]) -> Batch:
        """Starts up to 65,536 operations in order, and does not wait."""
        return self._hold(self._native.submit(self._regions, list(operations)))

    def submit_page_writes(self, source: Memory, to: RemoteSlice, page_bytes: int,
                           pages: Sequence[int], to_pages: Sequence[int]) -> Batch:
        """As submit(), with one write from each of `pages` to its partner in `to_pages`."""
        return self._hold(self._native.submit_pages(self._regions, Operation.write(source, to),
                                                    page_bytes, pages, to_pages))

    def submit_page_reads(self, into: Memory, source: RemoteSlice, page_bytes: int,
                          pages: Sequence[int], source_pages: Sequence[int]) -> Batch:
        """As submit(), with one read into each of `pages` from its partner in `source_pages`."""
        return self._hold(self._native.submit_pages(self._regions, Operation.read(into, source),
                                                    page_bytes, pages, source_pages))

    def info(self) -> ConnectionInfo:
        return ConnectionInfo(**self._native.info())

    def pin(self, path: str) -> None:
        """Keeps it on that path while that works. "auto" gives the choice back to dts."""
        self._native.pin(path)

    def close(self, timeout: float | None = None) -> None:
        """A flush that then ends the connection both ways, and drops what was not received."""
        waiting.check_timeout(timeout)
        waiting.take(self._native.start_close(), timeout)
        self._drop_finished()

    async def close_async(self) -> None:
        await waiting.take_async(self._native.start_close())
        self._drop_finished()

    def abort(self) -> None:
        """Ends it without the peer, and fails the calls that wait."""
        self._native.abort()
        self._drop_finished()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Aborts after an exception, so that the peer does not take a part for the whole."""
        try:
            if failure is None:
                self.close()
        finally:
            self.abort()

    async def __aenter__(self) -> Connection:
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                await self.close_async()
        finally:
            self.abort()

    def _start(self, operation: Operation) -> Batch:
        return Batch(self._native.submit(self._regions, [operation]))

    def _run(self, operation: Operation, timeout: float | None) -> Batch:
        waiting.check_timeout(timeout)
        batch = self._start(operation)
        try:
            batch.wait(timeout)
        finally:
            batch.cancel()
        return batch

    async def _run_async(self, operation: Operation) -> None:
        batch = self._start(operation)
        try:
            await batch
        finally:
            batch.cancel()

    @contextlib.contextmanager
    def _receiving(self, into: Memory) -> Iterator[Batch]:
        """If the block is left early, a message that has just arrived goes to the next receive."""
        batch = self._start(Operation.receive(into))
        try:
            yield batch
        except BaseException:
            batch.cancel()
            result, = batch.results()
            if result.error is None:
                size = result.size if result.notice is None else 0
                self._native.put_back(self._regions, into, size, result.notice)
            raise

    def _hold(self, native: _native.Batch) -> Batch:
        batch = Batch(native)
        self._drop_finished()
        self._batches.append(batch)
        return batch

    def _drop_finished(self) -> None:
        """Goes round the batches, and stops at the second that is unfinished, to stay quick."""
        with self._batches_lock:
            for _ in range(2):
                while self._batches and self._batches[0].done():
                    self._batches.popleft()
                self._batches.rotate(-1)
