"""page_load.py HOST:PORT: as batch_load's client, for its server, with the same pages."""
import sys
import time

import dts

PAGE_BYTES, PAGES = 16 << 10, 2048

with dts.Engine() as engine:
    memory = bytearray(b"\1") * (PAGE_BYTES * PAGES)
    engine.register(memory)
    peer = engine.connect(sys.argv[1])
    peer.send(b"")
    target = dts.RemoteSlice.decode(peer.receive())
    numbers = list(range(PAGES))

    def make_writes() -> list[dts.Operation]:
        view = memoryview(memory)
        return [dts.Operation.write(view[at:at + PAGE_BYTES], target.cut(at))
                for at in range(0, len(memory), PAGE_BYTES)]

    writes = make_writes()
    for line in sys.stdin:
        began = time.perf_counter_ns()
        if line.strip() == "pages":
            peer.submit_page_writes(memory, target, PAGE_BYTES, numbers, numbers).wait()
        else:
            peer.submit(writes if line.strip() == "reused" else make_writes()).wait()
        print(len(memory), time.perf_counter_ns() - began, flush=True)
