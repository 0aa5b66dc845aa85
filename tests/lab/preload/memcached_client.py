"""Usage: memcached_client.py HOST STOP_FILE

Stores, counts and reads back on four connections until the file exists.
Prints a line for each round, and fails on the first wrong reply.
"""
import os
import random
import socket
import sys
import time

PORT = 11211
CONNECTIONS = 4
VALUE_BYTES_MAX = 20_000
PAUSE_SECONDS = 0.2


def expect(connection: socket.socket, reply: bytes) -> None:
    if connection.recv(len(reply), socket.MSG_WAITALL) != reply:
        sys.exit(f"the reply was not {reply[:60]!r}")


def main(host: str, stop_file: str) -> None:
    connections = [
        socket.create_connection((host, PORT)) for _ in range(CONNECTIONS)
    ]
    for key, connection in enumerate(connections):
        connection.sendall(b"set count%d 0 0 1\r\n0\r\n" % key)
        expect(connection, b"STORED\r\n")

    source = random.Random(1)
    count = 0
    while not os.path.exists(stop_file):
        count += 1
        replies = []
        for key, connection in enumerate(connections):
            size = source.randint(1, VALUE_BYTES_MAX)
            item = b"%d\r\n%b\r\n" % (size, source.randbytes(size))
            connection.sendall(
                b"set value%d 0 0 %bincr count%d 1\r\nget value%d\r\n"
                % (key, item, key, key))
            replies.append(b"STORED\r\n%d\r\nVALUE value%d 0 %bEND\r\n"
                           % (count, key, item))
        for connection, reply in zip(connections, replies):
            expect(connection, reply)
        print(count, flush=True)
        time.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
