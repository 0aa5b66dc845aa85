#include <iostream>

#include "dts/dts.h"

int main() {
  auto engine = dts::Engine::create().value();  // value() throws on an error.
  auto listener = engine.listen("127.0.0.1:0").value();
  auto client = engine.connect(listener.address()).value();
  auto server = listener.accept().value();
  client.send("hello over dts").value();
  std::cout << server.receive().value().text() << '\n';
}
