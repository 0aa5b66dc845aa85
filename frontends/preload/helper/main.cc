// dts-helper. Only the socket shim runs it:
//
//   dts-helper serve NAME        the helper of the program NAME
//   dts-helper wait STATUS UID   what an exiting program becomes while UID's helper delivers
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "base/log.h"
#include "frontends/preload/helper/confinement.h"
#include "frontends/preload/helper/helper.h"

namespace dts::preload {
namespace {

// The helper must not keep the program's working directory in use.
void leave_directory() {
  if (const char* run = std::getenv("DTS_RUN_DIR"); run != nullptr && *run != '\0') {
    setenv("DTS_RUN_DIR", std::filesystem::absolute(run).c_str(), 1);
  }
  std::filesystem::current_path("/");
}

int serve(char* program) {
  leave_program();
  program_invocation_short_name = program;  // The name that `dts stat` and syslog show.
  ProgramLog log;
  try {
    PrivateNetworks networks;  // Before the key is read, so that its process never has that.
    Setup setup;
    leave_directory();
    // To pin memory for RDMA, to listen on a path's low port, and before Linux 5.7 to bind a socket
    // to a path's interface.
    drop_privileges({CAP_IPC_LOCK, CAP_NET_BIND_SERVICE, CAP_NET_RAW});
    // Only now, since privileges are dropped for one thread and those that it starts later.
    if (const auto& keys = setup.context()->keys) keys->watch().value();
    Helper helper(setup, networks, log, Fd(control::kLaunchFd));
    forbid_tracing();
    helper.run();
    return 0;
  } catch (const std::exception& failure) {
    log::warning("the helper has failed: {}", failure.what());
    return 1;
  }
}

void await_delivery(const char* variable, uid_t user) {
  closefrom(0);
  control::Contact contact{};
  if (variable == nullptr || std::strlen(variable) != sizeof contact) return;
  std::memcpy(&contact, variable, sizeof contact);
  const control::UnixAddress address(contact);
  const control::Request request{.ask = control::Ask::kDrain, .secret = contact.secret};
  const Fd helper(socket(AF_UNIX, SOCK_SEQPACKET, 0));
  control::Reply reply;
  // Once the helper has gone, another user may take its name, and could hold up the exit for ever.
  if (connect(helper.get(), address.data(), address.size) == 0 &&
      get_option<ucred>(helper, SOL_SOCKET, SO_PEERCRED).uid == user &&
      send(helper.get(), &request, sizeof request, MSG_NOSIGNAL) > 0) {
    recv(helper.get(), &reply, sizeof reply, 0);
  }
}

}  // namespace
}  // namespace dts::preload

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "serve" && argc == 3) return dts::preload::serve(argv[2]);
  if (mode == "wait" && argc == 4) {
    dts::preload::await_delivery(std::getenv(dts::preload::control::kHelperVariable.data()),
                                 static_cast<uid_t>(std::atol(argv[3])));
    _exit(std::atoi(argv[2]));
  }
  std::fputs("dts-helper is started by the socket shim; use `dts run -- PROGRAM`\n", stderr);
  return 2;
}
