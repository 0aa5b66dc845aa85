// The variables that make an MPI library, or any libfabric program, choose the dts provider.
#pragma once

#include <string>

namespace dts::cli {

// Whether `program` is an MPI launcher, or this process is a rank that one has started.
bool is_mpi_job(const std::string& program);

// Sets each variable that the user has not. `provider` is the path of libdts-fi.so.
void choose_provider(const std::string& provider, const std::string& program);

}  // namespace dts::cli
