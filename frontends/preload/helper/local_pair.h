// The two local sockets between a program and its helper.
//
// They are real TCP sockets, so the kernel gives the program TCP's own behaviour for every call, in
// any process that gets the socket.
#pragma once

#include <optional>

#include "frontends/preload/control.h"
#include "frontends/preload/helper/private_networks.h"
#include "frontends/preload/helper/sockets.h"

namespace dts::preload {

// A pair that is connecting. The program's socket stays in SYN_SENT until complete() or refuse(),
// so a program sees the outcome of the real connect in the usual way.
//
// The pair connects by a simultaneous open, so there is no listener that another user could reach.
// The program's socket is muted for good, and so hears only what the helper sends with the highest
// TTL.
class LocalPair {
 public:
  // `original` is the socket to imitate, and `local` and `peer` are the true addresses. Only a
  // pair that `may_fail` can be refused.
  static std::optional<LocalPair> make(PrivateNetworks& networks, Side side, bool may_fail,
                                       const Fd& original, const Address& local,
                                       const Address& peer);

  // The helper must not keep it, or it would not see the program give up the connect or close.
  Fd take_program_end() { return std::move(program_end_); }
  const control::Alias& alias() const { return alias_; }

  // Returns the helper's end, or nothing if the program has given up.
  Fd complete();
  void refuse();

 private:
  template <typename MakeSocket>
  bool begin(MakeSocket make_socket, bool may_fail, const Fd& original, const Address& local,
             const Address& peer);

  Fd program_end_;
  Fd helper_end_;
  // It has taken the program's SYN, so it can send the reset that refuses the connect.
  Fd refuser_;
  Address program_address_;
  Address helper_address_;
  control::Alias alias_;
};

}  // namespace dts::preload
