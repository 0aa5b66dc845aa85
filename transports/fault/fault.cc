#include "transports/fault/fault.h"

#include <string>

namespace dts::transport {
namespace {

Result<> check_period(const std::string& name, Duration period) {
  if (period >= Fault::kPeriodMin && period <= Fault::kPeriodMax) return {};
  return Error{Errc::kInvalidArgument, name + " is outside its limits, 100us to 1min"};
}

}  // namespace

Result<> Fault::validate() const {
  if (kind == Kind::kDelay) return check_period("the delay", delay);
  if (kind == Kind::kFlap) {
    if (auto checked = check_period("the time down", down); !checked) return checked;
    return check_period("the time up", up);
  }
  if (kind == Kind::kThrottle &&
      (bytes_per_s < kBytesPerSecondMin || bytes_per_s > kBytesPerSecondMax)) {
    return Error{Errc::kInvalidArgument, "the rate is outside its limits, 1KiB/s to 1TiB/s"};
  }
  return {};
}

}  // namespace dts::transport
