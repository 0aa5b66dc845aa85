// Asks the MPI libraries on PATH whether they can use libfabric.
#pragma once

#include "tools/cli/doctor/facts.h"

namespace dts::doctor {

std::vector<MpiFacts> find_mpi_libraries();

}  // namespace dts::doctor
