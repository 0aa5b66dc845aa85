#include <algorithm>
#include <cstdlib>

#include "tools/cli/command.h"
#include "tools/cli/doctor/gather.h"
#include "tools/cli/doctor/report.h"
#include "tools/cli/process.h"

namespace dts::cli {
namespace {

int run(const Arguments& arguments) {
  const auto peer = arguments.has("ADDR") ? arguments.addresses("ADDR") : std::vector<Address>();
  if (std::ranges::any_of(peer,
                          [](const Address& a) { return a.is_wildcard() || a.port() == 0; })) {
    throw UsageError("ADDR: needs the peer's host and port");
  }
  // The library would log the path test's own switches as warnings.
  setenv("DTS_LOG", "off", /*replace=*/0);
  const doctor::Facts facts = doctor::gather(arguments.config_file(), arguments.config(), peer);
  const doctor::Findings findings = doctor::check(facts);
  const std::string text = arguments.has("json") ? report_as_json(facts, findings)
                                                 : report_as_text(facts, findings, wants_colour());
  const auto errors =
      std::ranges::count(findings, doctor::Status::kError, &doctor::Finding::status);
  return print_report("doctor", text, errors == 0 ? 0 : kExitFailure);
}

}  // namespace

Command doctor_command() {
  return {
      .name = "doctor",
      .synopsis = "[ADDR] [OPTIONS]",
      .summary = "Check this host, its config and the paths to a peer",
      .details =
          "Prints the RDMA devices, the settings, and findings that say what to do. With ADDR, a\n"
          "`dts serve` or any other dts listener, it connects and tries each path. Run it as the\n"
          "service's user and with its limits. Exits 1 if a finding is an error.",
      .operands = {"ADDR"},
      .flags = {{"json", "", "print one JSON object"}},
      .examples = {"dts doctor", "dts doctor 192.0.2.2:7471 --config /etc/dts/dts.yaml --json"},
      .run = run,
  };
}

}  // namespace dts::cli
