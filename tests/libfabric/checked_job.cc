// An MPI job that checks all its data. It knows nothing of dts.
//
//   checked_job FILE    runs rounds until FILE exists on rank 0's host, and prints each one's
//   number
#define OMPI_SKIP_MPICXX
#include <openmpi/mpi.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <vector>

namespace {

int rank = 0;
int ranks = 0;

void require(bool holds, const char* what, int round) {
  if (holds) return;
  std::fprintf(stderr, "rank %d has wrong data from %s in round %d\n", rank, what, round);
  MPI_Abort(MPI_COMM_WORLD, 3);
}

std::vector<unsigned> values(int count, int from, int to, int round) {
  std::vector<unsigned> all(count);
  unsigned next = (from * 1009U + to) * 1000003U + round;
  for (unsigned& value : all) value = next = next * 1664525U + 1013904223U;
  return all;
}

// Each round has new buffers, so that freed memory comes back at the same addresses.
void pass_round_the_ring(int count, int round) {
  const int next = (rank + 1) % ranks;
  const int last = (rank + ranks - 1) % ranks;
  const std::vector<unsigned> sent = values(count, rank, next, round);
  std::vector<unsigned> got(count);
  MPI_Sendrecv(sent.data(), count, MPI_UNSIGNED, next, 1, got.data(), count, MPI_UNSIGNED,
               round % 2 == 0 ? last : MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  require(got == values(count, last, rank, round), "the ring", round);
}

void trade_with_all(int count, int round) {
  std::vector<unsigned> sent, expected, got(static_cast<std::size_t>(count) * ranks);
  for (int other = 0; other < ranks; ++other) {
    std::ranges::copy(values(count, rank, other, round), std::back_inserter(sent));
    std::ranges::copy(values(count, other, rank, round), std::back_inserter(expected));
  }
  MPI_Alltoall(sent.data(), count, MPI_UNSIGNED, got.data(), count, MPI_UNSIGNED, MPI_COMM_WORLD);
  require(got == expected, "the all-to-all", round);
}

void count_in(MPI_Win window, const int& total, int round) {
  const int one = 1;
  MPI_Win_fence(0, window);
  MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
  MPI_Win_fence(0, window);
  require(rank != 0 || total == ranks * round, "the window", round);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  require(argc == 2, "its arguments", 0);
  int total = 0;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(&total, sizeof total, sizeof total, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  double slowest = 0;
  for (int round = 1, stops = 0; stops == 0; ++round) {
    const double began = MPI_Wtime();
    for (const int count : {2, 5'000, 50'000}) pass_round_the_ring(count, round);
    trade_with_all(500, round);
    count_in(window, total, round);
    stops = rank == 0 && access(argv[1], F_OK) == 0 ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &stops, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (round > 1) slowest = std::max(slowest, MPI_Wtime() - began);
    if (rank == 0) std::printf("round %d\n", round), std::fflush(stdout);
  }
  MPI_Win_free(&window);
  MPI_Finalize();
  if (rank == 0)
    std::printf("finished; the slowest round after the first took %.0f ms\n", 1000 * slowest);
}
