// Turns a connection into a row's record, and back.
#pragma once

#include <optional>

#include "dts/admin/stats/layout.h"
#include "dts/admin/stats/reader.h"
#include "dts/admin/stats/writer.h"

namespace dts::stats {

// Names are kept whole. The longest explanations are cut short if they do not all fit.
layout::Record encode(std::uint32_t worker, std::uint64_t connection, const ConnectionInfo& info,
                      const Extras& extras, TimePoint now);

// Empty if the record is not one that encode() can have made.
std::optional<Connection> decode(const layout::Record& record);

layout::Record encode(const Socket& socket);
std::optional<Socket> decode_socket(const layout::Record& record);

}  // namespace dts::stats
