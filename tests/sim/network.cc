#include "tests/sim/network.h"

#include <algorithm>

#include "tests/sim/endpoint.h"

namespace dts::sim {
namespace {

// What the user owns. The endpoint lives on, since its packets may still be under way.
class SimPath final : public transport::Path {
 public:
  explicit SimPath(Endpoint& end) : end_(end) {}
  ~SimPath() override { end_.abandon(); }

  transport::PathTraits traits() const override { return end_.traits(); }
  void set_sink(transport::PathSink& sink) override { end_.set_sink(sink); }
  bool send(ByteView header, ByteView payload) override { return end_.send(header, payload); }
  void flush() override { end_.flush(); }
  std::optional<transport::RemoteKey> grant(const transport::Memory& memory) override {
    return end_.grant(memory);
  }
  std::size_t put(const transport::Segment& local, transport::RemoteKey remote) override {
    return end_.put(local, remote);
  }
  std::size_t get(const transport::Segment& local, transport::RemoteKey remote) override {
    return end_.get(local, remote);
  }
  void probe() override { end_.probe(); }
  transport::Strain strain() const override { return end_.route().strain; }
  void fence(FenceWhen when) override { end_.fence(when); }

 private:
  Endpoint& end_;
};

}  // namespace

struct Network::Wire {
  Wire(Network& network, Route& route, std::uint32_t number)
      : client(network, route, kClient, server, number),
        server(network, route, kServer, client, number) {}

  Endpoint& end(Side side) { return side == kClient ? client : server; }

  Endpoint client;
  Endpoint server;
};

Network::Network(std::uint64_t seed, const std::vector<Shape>& shapes) : random_(seed) {
  for (const Shape& shape : shapes) routes_.push_back({shape});
}

Network::~Network() = default;

Network::Pair Network::connect(std::size_t route) {
  std::erase_if(wires_,
                [](auto& wire) { return wire->client.abandoned() && wire->server.abandoned(); });
  Wire& wire = *wires_.emplace_back(std::make_unique<Wire>(*this, routes_[route], ++wires_made_));
  return {std::make_unique<SimPath>(wire.client), std::make_unique<SimPath>(wire.server)};
}

TimePoint Network::next_arrival() const {
  TimePoint next = kNever;
  for (const auto& wire : wires_) {
    next = std::min({next, wire->client.next_arrival(), wire->server.next_arrival()});
  }
  return next;
}

void Network::advance_to(TimePoint time) {
  now_ = std::max(now_, time);
  for (const auto& wire : wires_) {
    wire->client.deliver();
    wire->server.deliver();
  }
}

TimePoint Network::news_at(Side side) const {
  TimePoint next = kNever;
  for (const auto& wire : wires_) next = std::min(next, wire->end(side).news_at());
  return next;
}

void Network::poll(Side side) {
  // Nothing orders two paths.
  const std::size_t first = random_.next() >> 32;
  for (std::size_t i = 0; i < wires_.size(); ++i) {
    wires_[(first + i) % wires_.size()]->end(side).poll();
  }
}

bool Network::midway(Side side) const {
  return std::ranges::any_of(wires_, [side](const auto& wire) { return wire->end(side).midway(); });
}

void Network::fail(std::size_t index, Side side) {
  for (const auto& wire : wires_) {
    if (&wire->client.route() == &routes_[index]) wire->end(side).fail(Errc::kPathFailed);
  }
}

void Network::revoke(const transport::Memory& memory) {
  for (const auto& wire : wires_) {
    for (const Side side : kSides) wire->end(side).revoke(memory);
  }
}

}  // namespace dts::sim
