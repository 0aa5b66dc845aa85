// A program that already has a TCP connection, and a protocol on it, moves that connection to dts.
#include <netinet/in.h>
#include <sys/socket.h>

#include <future>
#include <iostream>
#include <string>

#include "dts/dts.h"

namespace {

long checked(long result, const char* call) {
  if (result < 0) throw dts::Exception(dts::error_from_errno(call, errno));
  return result;
}

void say(int socket, std::string_view line) {
  checked(send(socket, line.data(), line.size(), MSG_NOSIGNAL), "send");
}

// Reads a byte at a time, because the bytes after the line belong to dts.
std::string read_line(int socket) {
  std::string line;
  for (char byte = 0; checked(recv(socket, &byte, 1, 0), "recv") == 1 && byte != '\n';) {
    line += byte;
  }
  return line;
}

void serve(const dts::Engine& engine, int socket) {
  std::cout << "over TCP: " << read_line(socket) << '\n';
  say(socket, "go ahead\n");
  auto connection = engine.adopt(socket, dts::Role::kAccepting).value();  // dts owns the socket.
  const dts::Message request = connection.receive().value();
  connection.send("echo of " + std::string(request.text())).value();
}

void call(const dts::Engine& engine, int socket) {
  say(socket, "may we use dts?\n");
  if (read_line(socket) != "go ahead") throw std::runtime_error("the server said no");
  auto connection = engine.adopt(socket, dts::Role::kConnecting).value();
  connection.send("hello").value();
  std::cout << "over dts: " << connection.receive().value().text() << '\n';
}

}  // namespace

int main() {
  sockaddr_in loopback{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* address = reinterpret_cast<sockaddr*>(&loopback);
  socklen_t size = sizeof loopback;
  const int listener = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  checked(bind(listener, address, size), "bind");
  checked(listen(listener, 1), "listen");
  checked(getsockname(listener, address, &size), "getsockname");
  const int client = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  checked(connect(client, address, size), "connect");
  const int server = checked(accept(listener, nullptr, nullptr), "accept");

  // Each adopt() waits for the other, so the two ends need a thread each.
  const auto engine = dts::Engine::create().value();
  auto served = std::async(std::launch::async, serve, engine, server);
  call(engine, client);
  served.get();
}
