#include "tools/cli/drill/engine/steps.h"

#include <net/if.h>

#include "base/text.h"

namespace dts::drill {
namespace {

using transport::Fault;

constexpr std::size_t kPathBytesMax = 64;
constexpr std::size_t kCommandBytesMax = 4096;

// The library's faults and then the external ones, each in the order of its enum.
constexpr std::string_view kFaultNames[] = {"blackhole", "error",    "drop_acks",
                                            "delay",     "throttle", "flap",
                                            "link_down", "netem",    "command"};

// Draws the random steps. The standard library's distributions would not do, because they differ
// between implementations and a seed must draw the same steps everywhere.
class SeededRandom {
 public:
  explicit SeededRandom(std::uint64_t seed) : seed_(seed) {}
  std::uint64_t below(std::uint64_t limit) { return load::scramble(seed_, draws_++) % limit; }

 private:
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
};

// `rng` is null outside `random`. Inside it, a length may be a range such as 1s..3s.
Duration read_length(const Yaml& value, SeededRandom* rng) {
  const std::string text = value.text().value();
  const std::size_t dots = text.find("..");
  if (dots == std::string::npos) return read_time(value);
  if (rng == nullptr) refuse(value, "only a step inside `random` may have a range");
  const Duration least = read_time(value, text.substr(0, dots), kTimeMin, kTimeMax);
  const Duration most = read_time(value, text.substr(dots + 2), kTimeMin, kTimeMax);
  if (most < least) refuse(value, "the range ends before it begins");
  return least + kTimeMin * static_cast<std::int64_t>(rng->below((most - least) / kTimeMin + 1));
}

Duration read_period(const Yaml& value) {
  return read_time(value, Fault::kPeriodMin, Fault::kPeriodMax);
}

Fault read_library_fault(const Fields& fields, Fault::Kind kind) {
  Fault fault{.kind = kind};
  if (kind == Fault::Kind::kDelay) {
    fields.allow_only({"fault", "for", "path", "delay"}, fault.name());
    fault.delay = read_period(fields.need("delay"));
  } else if (kind == Fault::Kind::kThrottle) {
    fields.allow_only({"fault", "for", "path", "rate"}, fault.name());
    fault.bytes_per_s = read_rate(fields.need("rate"));
  } else if (kind == Fault::Kind::kFlap) {
    fields.allow_only({"fault", "for", "path", "down", "up"}, fault.name());
    fault.down = read_period(fields.need("down"));
    fault.up = read_period(fields.need("up"));
  } else {
    fields.allow_only({"fault", "for", "path"}, fault.name());
  }
  return fault;
}

std::string read_interface(const Yaml& value) {
  std::string name = read_line(value, IFNAMSIZ - 1);
  if (name.starts_with('-') || name.find_first_of("/: ") != std::string::npos || name == "." ||
      name == "..") {
    refuse(value, config::quote(name) + " is not an interface name");
  }
  return name;
}

std::string read_command(const Yaml& value) {
  std::string command = value.text().value();
  if (config::trim(command).empty()) refuse(value, "is empty");
  if (command.find('\0') != std::string::npos) refuse(value, "has a zero byte");
  if (command.size() > kCommandBytesMax) {
    refuse(value, "is over " + std::to_string(kCommandBytesMax) + " bytes");
  }
  return command;
}

ExternalFaultSpec read_external_fault(const Fields& fields, ExternalFaultSpec::Kind kind) {
  ExternalFaultSpec fault{.kind = kind};
  if (kind == ExternalFaultSpec::Kind::kCommand) {
    fields.allow_only({"fault", "for", "path", "break", "repair"}, "command");
    fault.break_command = read_command(fields.need("break"));
    fault.repair_command = read_command(fields.need("repair"));
    return fault;
  }
  if (kind == ExternalFaultSpec::Kind::kLinkDown) {
    fields.allow_only({"fault", "for", "interface"}, "link_down");
  } else {
    fields.allow_only({"fault", "for", "interface", "delay", "jitter", "loss", "rate"}, "netem");
    if (const Yaml* delay = fields.find("delay")) fault.delay = read_period(*delay);
    if (const Yaml* jitter = fields.find("jitter")) {
      fault.jitter = read_period(*jitter);
      if (fault.jitter > fault.delay) refuse(*jitter, "needs a `delay` at least as long");
    }
    if (const Yaml* loss = fields.find("loss")) fault.loss_percent = read_percent(*loss);
    if (const Yaml* rate = fields.find("rate")) fault.bytes_per_s = read_rate(*rate);
    if (fault.delay == Duration::zero() && fault.loss_percent == 0 && fault.bytes_per_s == 0) {
      refuse(fields.need("fault"), "netem needs `delay`, `loss` or `rate`");
    }
  }
  fault.interface = read_interface(fields.need("interface"));
  return fault;
}

Injection read_injection(const Yaml& value, SeededRandom* rng) {
  const Fields fields(value, {"fault", "for", "path", "delay", "rate", "down", "up", "interface",
                              "jitter", "loss", "break", "repair"});
  Injection injection{.place = place_of(fields.need("fault"))};
  const std::size_t kind = fields.need("fault").keyword(kFaultNames).value();
  const bool inside = kind < std::size(Fault::kNames);
  if (inside) {
    injection.fault = read_library_fault(fields, static_cast<Fault::Kind>(kind));
  } else {
    injection.fault = read_external_fault(
        fields, static_cast<ExternalFaultSpec::Kind>(kind - std::size(Fault::kNames)));
  }
  if (inside || fields.find("path") != nullptr) {
    injection.path = read_line(fields.need("path"), kPathBytesMax);
    injection.place = place_of(fields.need("path"));
  }
  if (const Yaml* interface = fields.find("interface")) injection.place = place_of(*interface);
  injection.length = read_length(fields.need("for"), rng);
  return injection;
}

Expectation read_expectation(const Yaml& value) {
  const Fields fields(value, {"path", "within"});
  return {.path = read_line(fields.need("path"), kPathBytesMax),
          .within = read_time(fields.need("within"), kBoundMin),
          .place = place_of(fields.need("path"))};
}

Fields fields_of_step(const Yaml& value) { return {value, {"inject", "expect", "wait", "random"}}; }

Step read_step(const Yaml& value, SeededRandom* rng) {
  const Fields fields = fields_of_step(value);
  if (const Yaml* random = fields.find("random")) refuse(*random, "cannot be inside `random`");
  Step step;
  if (const Yaml* wait = fields.find("wait")) {
    fields.allow_only({"wait"}, "`wait`; begin another step with \"- \"");
    step.wait = read_length(*wait, rng);
    return step;
  }
  if (const Yaml* inject = fields.find("inject")) step.inject = read_injection(*inject, rng);
  if (const Yaml* expect = fields.find("expect")) step.expect = read_expectation(*expect);
  if (!step.inject && !step.expect) refuse(value, "needs `inject`, `expect`, `wait` or `random`");
  return step;
}

void add(Step step, const Yaml& source, std::vector<Step>& steps) {
  if (steps.size() == kStepsMax) {
    refuse(source, "more than " + std::to_string(kStepsMax) + " steps");
  }
  steps.push_back(std::move(step));
}

void draw_steps(const Yaml& value, SeededRandom& rng, std::vector<Step>& steps) {
  const Fields fields(value, {"rounds", "pick", "then"});
  const std::uint64_t rounds = read_count(fields.need("rounds"), 1, kStepsMax);
  const std::vector<Yaml> choices = fields.need("pick").items().value();
  if (choices.empty()) refuse(fields.need("pick"), "has no steps");
  std::vector<Yaml> follow_ups;
  if (const Yaml* then = fields.find("then")) follow_ups = then->items().value();

  // Parse every choice once, so that a mistake shows with every seed and not only with those that
  // draw it.
  SeededRandom scratch(0);
  for (const Yaml& choice : choices) read_step(choice, &scratch);

  for (std::uint64_t round = 0; round < rounds; ++round) {
    const Yaml& choice = choices[rng.below(choices.size())];
    add(read_step(choice, &rng), value, steps);
    for (const Yaml& next : follow_ups) add(read_step(next, &rng), value, steps);
  }
}

}  // namespace

Steps read_steps(const Yaml& list, std::uint64_t seed) {
  Steps read;
  SeededRandom rng(seed);
  const std::vector<Yaml> items = list.items().value();
  for (const Yaml& item : items) {
    const Fields fields = fields_of_step(item);
    if (const Yaml* random = fields.find("random")) {
      fields.allow_only({"random"}, "`random`; begin another step with \"- \"");
      draw_steps(*random, rng, read.steps);
      read.random = true;
    } else {
      add(read_step(item, nullptr), item, read.steps);
    }
  }
  if (read.steps.empty()) refuse(list, "has no steps");
  return read;
}

}  // namespace dts::drill
