"""Copies frames between two interfaces, as a switch would, and keeps a capture of them.

Usage: wiretap.py INTERFACE INTERFACE CAPTURE TRIGGER. While the file TRIGGER exists, it also
changes, cuts and replays some packets, with checksums that the receiver will accept.
"""

import os
import random
import select
import socket
import struct
import sys

ALL_PROTOCOLS = 3
IP_AT, PAYLOAD_AT = 14, 34


def checksum(data: bytes) -> bytes:
    total = int.from_bytes(data + bytes(len(data) % 2), "big") % 0xffff
    return (0xffff - total).to_bytes(2, "big")


def with_checksums(frame: bytearray) -> bytearray:
    """A veth leaves the checksums of TCP and UDP unfinished, so every packet needs this."""
    protocol = frame[IP_AT + 9]
    frame[IP_AT + 2:IP_AT + 4] = (len(frame) - IP_AT).to_bytes(2, "big")
    frame[IP_AT + 10:IP_AT + 12] = bytes(2)
    frame[IP_AT + 10:IP_AT + 12] = checksum(bytes(frame[IP_AT:PAYLOAD_AT]))
    size = len(frame) - PAYLOAD_AT
    if protocol == socket.IPPROTO_UDP:
        frame[PAYLOAD_AT + 4:PAYLOAD_AT + 8] = struct.pack("!HH", size, 0)
    else:
        at = PAYLOAD_AT + 16
        frame[at:at + 2] = bytes(2)
        frame[at:at + 2] = checksum(bytes(frame[IP_AT + 12:PAYLOAD_AT])
                                    + struct.pack("!HH", protocol, size) + frame[PAYLOAD_AT:])
    return frame


def tampered(frame: bytearray, earlier: bytearray) -> list[bytearray]:
    attack = random.randrange(3)
    print("tampered", flush=True)
    if attack == 0:
        frame[-random.randrange(1, 100)] ^= 1
    elif attack == 1:
        del frame[-50:]
    elif frame[IP_AT + 9] == socket.IPPROTO_UDP:
        return [earlier, frame]
    else:
        frame[-100:] = earlier[-100:]
    return [frame]


def main(one: str, other: str, capture_file: str, trigger: str) -> None:
    ports = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS))
             for _ in range(2)]
    for port, name in zip(ports, (one, other)):
        port.bind((name, 0))
    earlier: dict[socket.socket, bytearray] = {}
    with open(capture_file, "wb", buffering=0) as capture:
        print("ready", flush=True)
        while readable := select.select(ports, [], [], 600)[0]:
            for port in readable:
                data, (_, _, direction, _, _) = port.recvfrom(1 << 16)
                if direction == socket.PACKET_OUTGOING:
                    continue
                capture.write(data)
                frames = [bytearray(data)]
                if data[12:14] == b"\x08\x00" and data[IP_AT + 9] in (6, 17):
                    if len(data) > 500:
                        if port in earlier and random.random() < 0.02 and os.path.exists(trigger):
                            frames = tampered(frames[0], earlier[port])
                        earlier[port] = bytearray(data)
                    frames = [with_checksums(frame) for frame in frames]
                for frame in frames:
                    ports[port is ports[0]].send(frame)


main(*sys.argv[1:])
