// The state behind a Listener.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "frontends/blocking/connection_calls.h"

namespace dts::blocking {

class EngineState;
class ListenerCalls;

// A call that yields a new handle of a connection.
class OpenCall : public Call {
 public:
  std::shared_ptr<ConnectionCalls> connection;
};

class AcceptCall final : public OpenCall {
 public:
  explicit AcceptCall(ListenerCalls& listener) : listener_(listener) {}

 private:
  void begin() override;

  ListenerCalls& listener_;
};

class ReceiveAnyCall final : public OpenCall {
 public:
  ReceiveAnyCall(ListenerCalls& listener, std::size_t limit)
      : bytes_max(limit), listener_(listener) {}

  const std::size_t bytes_max;
  Result<Message> message = Message();

 private:
  void begin() override;

  ListenerCalls& listener_;
};

// Gives a listener's new connections to the callers of accept(), and the messages of all its
// connections to the callers of receive(). The Listener handle and the EngineState share it, and it
// needs the engine's lock.
class ListenerCalls : public progress::ListHook<> {
 public:
  ListenerCalls(EngineState& engine, const ListenerInfo& info) : engine_(engine), info_(info) {}

  const ListenerInfo& info() const { return info_; }

  void accept(AcceptCall& call);
  void receive(ReceiveAnyCall& call);
  // If it throws, it has not taken the connection.
  void offer(const std::shared_ptr<ConnectionCalls>& connection);
  // Gives receive() what has become ready.
  void serve();
  void close();

 private:
  struct Unaccepted;

  // A connection that accept() or receive() may yet yield.
  struct Member final : progress::ListHook<>,
                        progress::ListHook<Unaccepted>,
                        ReceiveQueue::Watcher,
                        ConnectionCalls::Owner {
    Member(ListenerCalls& owner, std::shared_ptr<ConnectionCalls> calls)
        : listener(owner), connection(std::move(calls)) {}
    void on_ready() override;
    void on_last_handle_gone() override { listener.remove(*this); }
    bool is_unaccepted() const { return progress::ListHook<Unaccepted>::is_linked(); }

    ListenerCalls& listener;
    std::shared_ptr<ConnectionCalls> connection;
  };

  void serve_accepts();
  void watch_all(std::size_t bytes_max);
  void deliver(Member& member, ReceiveAnyCall& call, Result<Message> message);
  void drop_ended();
  // Returns the connection. If it was unaccepted, the caller now has the listener's handle.
  std::shared_ptr<ConnectionCalls> remove(Member& member);

  EngineState& engine_;
  ListenerInfo info_;
  std::unordered_map<ConnectionId, Member> members_;
  progress::List<Member, Unaccepted> unaccepted_;
  // New members, and those whose message has been taken. They receive nothing until the next round.
  progress::List<Member> unwatched_;
  progress::List<Member> ready_;
  progress::List<AcceptCall> accepts_;
  progress::List<ReceiveAnyCall> receives_;
  bool closed_ = false;
};

}  // namespace dts::blocking
