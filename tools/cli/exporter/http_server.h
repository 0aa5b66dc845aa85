// Serves one page over HTTP, at /metrics.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "dts/address.h"

namespace dts::cli::exporter {

// The page, which several replies may share. It may throw.
using PageSource = std::function<std::shared_ptr<const std::string>()>;

// Runs on the calling thread until SIGINT or SIGTERM. Throws dts::Exception if it cannot listen.
void serve_metrics(const Address& address, const std::function<void(const Address&)>& on_listening,
                   const PageSource& source);

}  // namespace dts::cli::exporter
