"""Usage: asyncio_pair.py serve HOST | asyncio_pair.py call HOST STOP_FILE

The server echoes, and after the end of a stream adds its digest. The client
checks both on three connections until the file exists, and prints a line for
each round.
"""
import asyncio
import hashlib
import os
import random
import sys
from asyncio import StreamReader, StreamWriter

PORT = 7500
CONNECTIONS = 3
# More than a stream's first window, so that writes also have to wait.
BLOCK_BYTES_MAX = 200_000
PAUSE_SECONDS = 0.5


async def echo(reader: StreamReader, writer: StreamWriter) -> None:
    digest = hashlib.md5()
    while data := await reader.read(BLOCK_BYTES_MAX):
        digest.update(data)
        writer.write(data)
        await writer.drain()
    writer.write(digest.digest())
    writer.close()
    await writer.wait_closed()


async def serve(host: str) -> None:
    server = await asyncio.start_server(echo, host, PORT)
    await server.serve_forever()


class Caller:
    def __init__(self, reader: StreamReader, writer: StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self.digest = hashlib.md5()

    async def exchange(self, block: bytes) -> None:
        self.digest.update(block)
        self.writer.write(block)
        if await self.reader.readexactly(len(block)) != block:
            sys.exit("the echo differs")

    async def finish(self) -> None:
        self.writer.write_eof()
        if await self.reader.read() != self.digest.digest():
            sys.exit("the server's digest differs")
        self.writer.close()
        await self.writer.wait_closed()


async def call(host: str, stop_file: str) -> None:
    callers = [
        Caller(*await asyncio.open_connection(host, PORT))
        for _ in range(CONNECTIONS)
    ]
    source = random.Random(1)
    while not os.path.exists(stop_file):
        sizes = [source.randint(1, BLOCK_BYTES_MAX) for _ in callers]
        await asyncio.gather(*(
            caller.exchange(source.randbytes(size))
            for caller, size in zip(callers, sizes)))
        print(sum(sizes), flush=True)
        await asyncio.sleep(PAUSE_SECONDS)
    await asyncio.gather(*(caller.finish() for caller in callers))


if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    asyncio.run(serve(*arguments) if role == "serve" else call(*arguments))
