"""RDMA connections that fail over with nothing lost. docs/python.md is the manual."""

from ._native import VERSION as __version__
from ._native import Message, Operation, RemoteSlice
from .batch import Batch, Result
from .connection import Connection, ConnectionInfo
from .engine import Engine, Listener, Region, Rights
from .errors import (AccessError, Closed, ConfigError, ConnectionFailed, Error, InvalidArgument,
                     Timeout, TooSmall)

__all__ = ["AccessError", "Batch", "Closed", "ConfigError", "Connection", "ConnectionFailed",
           "ConnectionInfo", "Engine", "Error", "InvalidArgument", "Listener", "Message",
           "Operation", "Region", "RemoteSlice", "Result", "Rights", "Timeout", "TooSmall",
           "__version__"]
