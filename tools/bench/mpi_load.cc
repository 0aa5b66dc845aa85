// MPI loads that know nothing of dts. Rank 0 prints "NAME NUMBER" for each figure.
//
//   mpi_load allreduce STEPS   the median nanoseconds of an allreduce of 8 KiB
//   mpi_load match STEPS       those of a message among few and many posted receives, on two ranks
//   mpi_load all FILE BYTES    checked all-to-alls until FILE exists; the slowest one's nanoseconds
//                              since "running", and the most bytes that a rank has grown by
#define OMPI_SKIP_MPICXX
#include <openmpi/mpi.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

namespace {

int rank = 0;
int ranks = 0;

void report(const char* name, double value) {
  if (rank == 0) std::printf("%s %.0f\n", name, value), std::fflush(stdout);
}

template <typename Step>
double nanoseconds_of(Step step) {
  const double began = MPI_Wtime();
  step();
  return (MPI_Wtime() - began) * 1e9;
}

template <typename Step>
void report_median(const char* name, int steps, Step step) {
  std::vector<double> times(steps);
  for (double& each : times) each = nanoseconds_of(step);
  std::ranges::sort(times);
  report(name, times[steps / 2]);
}

void report_greatest(const char* name, double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  report(name, value);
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

// Its own resident memory, and its share of what it has in common with other ranks.
double memory_bytes() {
  std::ifstream figures("/proc/self/smaps_rollup");
  double total = 0;
  for (std::string word; figures >> word;) {
    double kib = 0;
    if (word == "Pss_Anon:" || word == "Pss_Shmem:") figures >> kib;
    total += kib * 1024;
  }
  return total;
}

// The first word of rank 0's bytes says whether this round is the last.
void trade_until(const char* file, int count) {
  constexpr unsigned kWarmUpRounds = 10;
  std::vector<unsigned> sent(static_cast<std::size_t>(count) * ranks), got(sent.size());
  const double memory_before = memory_bytes();
  double slowest = 0;
  for (unsigned round = 1; got[0] == 0; ++round) {
    const auto word = [&](int from, int to, int index) {
      return ((round * 1009 + from) * 1009 + to) * 1000003 + index;
    };
    const unsigned stops = access(file, F_OK) == 0 ? 1 : 0;
    for (int at = 0; at < count * ranks; ++at)
      sent[at] = at % count == 0 ? stops : word(rank, at / count, at % count);
    const double took = nanoseconds_of([&] {
      MPI_Alltoall(sent.data(), count, MPI_UNSIGNED, got.data(), count, MPI_UNSIGNED,
                   MPI_COMM_WORLD);
    });
    for (int at = 0; at < count * ranks; ++at) {
      if (at % count == 0 || got[at] == word(at / count, rank, at % count)) continue;
      std::fprintf(stderr, "rank %d has wrong data in round %u\n", rank, round);
      MPI_Abort(MPI_COMM_WORLD, 3);
    }
    if (round == kWarmUpRounds) report("running", round);
    if (round > kWarmUpRounds) slowest = std::max(slowest, took);
  }
  report_greatest("grown", memory_bytes() - memory_before);
  report_greatest("slowest", slowest);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const std::string mode = argc > 2 ? argv[1] : "";
  const int number = std::max(std::atoi(argv[argc - 1]), 8);
  if (mode == "allreduce") {
    std::vector<double> values(1024);
    report_median("allreduce", number, [&] {
      MPI_Allreduce(MPI_IN_PLACE, values.data(), 1024, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    });
  } else if (mode == "match") {
    match_among("few", 10, number);
    match_among("many", 10'000, number);
  } else if (mode == "all") {
    trade_until(argv[2], number / 4);
  } else {
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  MPI_Finalize();
}
