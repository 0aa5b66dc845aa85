"""An ordinary socket program.

    sockets.py serve PORT [SETUP...]   echoes on each connection, after a line with its addresses
    sockets.py client                  answers each command on standard input with one line
    sockets.py attach CONTACT          says whether that helper answers a request

SETUP is `chroot`, `nobody` or `defer`.
"""
import errno
import os
import select
import socket
import struct
import sys
import threading

PING = bytes(range(256)) * 40


def addresses(client: tuple[str, int], server: tuple[str, int]) -> bytes:
    return f"{client} {server}\n".encode()


def echo(connection: socket.socket, peer: tuple[str, int]) -> None:
    with connection:
        assert peer == connection.getpeername()
        try:
            data = connection.recv(65536)
            connection.sendall(addresses(peer, connection.getsockname()))
            while data:
                connection.sendall(data)
                data = connection.recv(65536)
        except OSError as error:
            print(error, flush=True)


def serve(port: str, *setup: str) -> None:
    listener = socket.create_server(("", int(port)), backlog=1024)
    if "defer" in setup:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 3600)
    if "chroot" in setup:
        os.chroot("/run")
    if "nobody" in setup:
        os.setuid(65534)
    while True:
        threading.Thread(target=echo, args=listener.accept(), daemon=True).start()


class Client:
    def __init__(self) -> None:
        self.connections: list[socket.socket] = []
        self.fresh: list[socket.socket] = []

    def connect(self, host: str, port: str, count: str = "1", timeout: str = "") -> None:
        for _ in range(int(count)):
            connection = socket.create_connection((host, int(port)), float(timeout or 0) or None)
            connection.settimeout(None)
            self.connections.append(connection)
            self.fresh.append(connection)

    def connect_twice(self, absent: str, host: str, port: str) -> None:
        """Uses one socket for a connect that fails and for one that works."""
        connection = socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        assert connection.connect_ex((absent, int(port))) == errno.EHOSTUNREACH
        connection.connect((host, int(port)))
        assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE) == 1
        self.connections.append(connection)
        self.fresh.append(connection)

    def connect_with_send_timeout(self, host: str, port: str) -> None:
        with socket.socket() as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO,
                                  struct.pack("ll", 0, 200_000))
            connection.connect((host, int(port)))

    def send(self) -> None:
        for connection in self.connections:
            connection.sendall(PING)

    def receive(self) -> None:
        for connection in self.connections:
            expected = PING
            if connection in self.fresh:
                expected = addresses(connection.getsockname(), connection.getpeername()) + PING
            got = connection.recv(len(expected), socket.MSG_WAITALL)
            assert got == expected, got[:100]
        self.fresh = []

    def ping(self) -> None:
        self.send()
        self.receive()

    def await_error(self) -> None:
        for connection in self.connections:
            poller = select.poll()
            poller.register(connection, select.POLLERR)
            poller.poll()
            raise OSError(connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), "")

    def keepalive(self) -> None:
        for connection in self.connections:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT):
                connection.setsockopt(socket.IPPROTO_TCP, option, 1)


def run_client() -> None:
    client = Client()
    for line in sys.stdin:
        command, *arguments = line.split()
        try:
            getattr(client, command)(*arguments)
            print("ok", flush=True)
        except OSError as error:
            print(errno.errorcode.get(error.errno or 0, "timeout"), flush=True)


def attach(contact: str) -> None:
    """The request is a control::Request."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as helper:
        helper.connect(f"\0dts-helper-{contact[:16]}")
        try:
            helper.send(struct.pack("48xI32s", 1, contact[16:48].encode()))
            print("answered" if helper.recv(1) else "refused")
        except ConnectionError:
            print("refused")


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(*sys.argv[2:])
    elif sys.argv[1] == "attach":
        attach(sys.argv[2])
    else:
        run_client()
