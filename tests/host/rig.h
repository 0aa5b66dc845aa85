// Real workers in one thread, polled in turn until a condition holds.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "dts/worker.h"

namespace dts::test {

using Bytes = std::vector<std::byte>;
using Kind = Event::Kind;

Bytes pattern(std::size_t size, unsigned seed);
Address address_of(std::string_view text);
// With DTS_TEST_KEY_FILE set, it has that key, and so encrypts.
Config config_of(std::string_view yaml);

// One end: a worker, its newest connection, and the events that no test has taken yet.
struct End {
  explicit End(const Config& config);
  // Aborts first, since a worker's destructor would wait for a peer that nobody polls.
  ~End();

  void poll(std::chrono::nanoseconds timeout);
  void post(const Operation& operation);
  ConnectionInfo info() const;
  std::size_t count(Kind kind) { return events[kind].size(); }

  Context context;
  std::optional<Worker> worker;
  ConnectionId connection{};
  std::map<Kind, std::deque<Event>> events;  // Notices are kept with the messages.
  std::optional<ConnectionInfo> final_info;  // Of `connection`, once it has closed.
  bool paused = false;
  std::set<ConnectionId> connected;
};

class Rig : public testing::Test {
 protected:
  End& add_end(const Config& config) { return ends_.emplace_back(config); }
  // Memory that outlives the workers.
  Bytes& keep(Bytes bytes) { return kept_.emplace_back(std::move(bytes)); }

  // Throws after a generous limit, which fails the test.
  void until(const std::function<bool()>& condition);
  Event next(End& end, Kind kind);
  // Posts one operation, and waits for its event.
  Event run(End& end, const Operation& operation);

  // Returns once both ends are connected and every path that can be ready is.
  void connect(End& from, const Address& address, End& to);
  void expect_message_passes(End& from, End& to);

  std::function<void()> also_poll_;

 private:
  std::list<Bytes> kept_;
  std::list<End> ends_;
};

}  // namespace dts::test
