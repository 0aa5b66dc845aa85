// Times an allreduce, and matching among many posted receives. It needs two ranks, and knows
// nothing of dts. Rank 0 prints "NAME NANOSECONDS" for each.
#define OMPI_SKIP_MPICXX
#include <openmpi/mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

int rank = 0;

template <typename Step>
void report_median(const char* name, int steps, Step step) {
  std::vector<double> seconds(steps);
  for (double& each : seconds) {
    const double began = MPI_Wtime();
    step();
    each = MPI_Wtime() - began;
  }
  std::ranges::sort(seconds);
  if (rank == 0) std::printf("%s %.0f\n", name, seconds[steps / 2] * 1e9);
}

// Each message matches the receive that was posted last. The others have other tags.
void match_among(const char* name, int posted, int steps) {
  std::vector<MPI_Request> others(posted - 1);
  for (int tag = 1; tag < posted; ++tag) {
    MPI_Irecv(nullptr, 0, MPI_BYTE, 1 - rank, tag, MPI_COMM_WORLD, &others[tag - 1]);
  }
  report_median(name, steps, [] {
    MPI_Sendrecv(nullptr, 0, MPI_BYTE, 1 - rank, 0, nullptr, 0, MPI_BYTE, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  });
  for (int tag = 1; tag < posted; ++tag)
    MPI_Send(nullptr, 0, MPI_BYTE, 1 - rank, tag, MPI_COMM_WORLD);
  MPI_Waitall(posted - 1, others.data(), MPI_STATUSES_IGNORE);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int steps = argc > 1 ? std::max(std::atoi(argv[1]), 1) : 1000;
  std::vector<double> values(1024);
  report_median("allreduce", steps, [&] {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), 1024, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  });
  if (argc > 2) {
    match_among("few", 10, steps);
    match_among("many", 10'000, steps);
  }
  MPI_Finalize();
}
