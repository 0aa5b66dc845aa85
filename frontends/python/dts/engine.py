"""Engines, and the listeners and regions that they make."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import enum
import os
import weakref
from typing import TYPE_CHECKING

from . import _native, errors, waiting
from ._native import RemoteSlice
from .connection import Connection

if TYPE_CHECKING:
    from ._native import Memory


class Rights(enum.IntFlag):
    """What peers may do to a region."""

    NONE = 0
    READ = 1
    WRITE = 2
    ATOMIC = 4
    ALL = 7


class Region:
    """Registered memory. It and its object live until it or its engine is closed."""

    def __init__(self, regions: _native.Regions, whole: RemoteSlice) -> None:
        self._regions = regions
        self._whole = whole

    def share(self) -> RemoteSlice:
        return self._whole

    def close(self) -> None:
        """Returns once no peer can touch the memory. This end's batches on it must be done."""
        self._regions.remove(self._whole)

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Listener:
    def __init__(self, native: _native.Listener, engine: Engine) -> None:
        self._native = native
        self._engine = engine
        self._unaccepted: collections.deque[_native.Connection] = collections.deque()
        self.address = native.address()  # With the port that was picked.
        self.port = native.port()

    def accept(self, timeout: float | None = None) -> Connection:
        return self._engine._adopt(
            self._unaccepted.popleft() if self._unaccepted
            else waiting.take(self._native.start_accept(), timeout, self._unaccepted.append))

    async def accept_async(self) -> Connection:
        return self._engine._adopt(
            self._unaccepted.popleft() if self._unaccepted
            else await waiting.take_async(self._native.start_accept(), self._unaccepted.append))

    def close(self) -> None:
        """Connections that have been accepted go on."""
        self._native.close()
        while self._unaccepted:
            self._unaccepted.pop().abort()

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Engine:
    """A thread that keeps transfers and failover going.

    Without `config`, it reads DTS_CONFIG, or else /etc/dts/dts.yaml.
    """

    def __init__(self, config: str | os.PathLike[str] | None = None) -> None:
        native = _native.Engine(None if config is None else os.fsencode(config))
        self._native: _native.Engine | None = native
        self._regions = _native.Regions(native)
        self._listeners: weakref.WeakSet[Listener] = weakref.WeakSet()
        self._connections: weakref.WeakSet[Connection] = weakref.WeakSet()

    def listen(self, address: str) -> Listener:
        listener = Listener(self._open().listen(address), self)
        self._listeners.add(listener)
        return listener

    def connect(self, address: str, timeout: float | None = None) -> Connection:
        addresses = _native.resolve(address)
        return self._adopt(waiting.take(self._open().start_connect(addresses), timeout))

    async def connect_async(self, address: str) -> Connection:
        addresses = await asyncio.to_thread(_native.resolve, address)
        return self._adopt(await waiting.take_async(self._open().start_connect(addresses)))

    def register(self, memory: Memory, rights: Rights | None = None) -> Region:
        """Without `rights`, peers that get a slice of it may do all that the memory allows."""
        self._open()
        return Region(self._regions, self._regions.add(memory, rights))

    def close(self) -> None:
        """Closes its listeners, then its connections, and then its regions."""
        self.__exit__(None)

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._native = None
        for listener in list(self._listeners):
            listener.close()
        with contextlib.ExitStack() as stack:
            stack.callback(self._regions.clear)
            for connection in list(self._connections):
                stack.callback(connection.abort)
            for connection in list(self._connections):
                # One that has failed before has told its own callers so.
                if failure is None and connection.info().state != "closed":
                    connection.close()

    def _open(self) -> _native.Engine:
        if self._native is None:
            raise errors.from_code(errors.CLOSED, b"the engine is closed")
        return self._native

    def _adopt(self, native: _native.Connection) -> Connection:
        connection = Connection(native, self._regions)
        self._connections.add(connection)
        return connection
