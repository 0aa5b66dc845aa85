"""An mpi4py job that prints a digest of all that its ranks have received."""
import hashlib
import importlib
import random

MPI = importlib.import_module("mpi4py.MPI")  # The type checker runs without it.
world = MPI.COMM_WORLD
rank, ranks = world.Get_rank(), world.Get_size()
source = random.Random(rank)
digest = hashlib.sha256()
memory = bytearray(200_000)
window = MPI.Win.Create(memory, comm=world)
for number in range(400):
    after, before = (rank + 1) % ranks, (rank - 1) % ranks
    digest.update(world.sendrecv(source.randbytes(source.randrange(300_000)), after, source=before))
    for part in world.alltoall([source.randbytes(source.randrange(20_000)) for _ in range(ranks)]):
        digest.update(part)
    digest.update(str(world.allreduce(source.random())).encode())
    written = source.randbytes(source.randrange(len(memory)))
    window.Fence()
    window.Put(written, (rank + 1 + number % (ranks - 1)) % ranks)
    window.Fence()
    digest.update(memory)
window.Free()
digests = world.gather(digest.hexdigest())
if digests:
    print("digest", *digests)
