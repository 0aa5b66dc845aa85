// Keeps the KV caches of a few prompts in memory. One thread serves every client.
#include <dts/dts.h>

#include <csignal>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "protocol.h"

namespace {

using kvcache::kEntryBytes;

constexpr std::size_t kEntries = 3;
constexpr std::size_t kRequestBytesMax = 256;

struct Entry {
  dts::RemoteSlice slice;
  bool committed = false;
};
std::map<std::string, Entry> entries;
std::optional<dts::Interrupter> main_thread;

// The slice to reply with, if any.
std::optional<dts::RemoteSlice> look_up(std::string_view verb, const std::string& key,
                                        const dts::Region& region) {
  if (verb == "put" && entries.size() < kEntries) {
    entries.try_emplace(key, region.share().cut(entries.size() * kEntryBytes, kEntryBytes));
  }
  const auto found = entries.find(key);
  if (found == entries.end()) return std::nullopt;
  Entry& entry = found->second;
  if (verb == "put" || verb == "commit") entry.committed = verb == "commit";
  if (verb == "put" || (verb == "get" && entry.committed)) return entry.slice;
  return std::nullopt;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: kvserver ADDRESS:PORT\n";
    return 2;
  }
  std::vector<std::byte> memory(kEntries * kEntryBytes);
  const auto engine = dts::Engine::create().value();
  const auto region = engine.context().register_region(memory).value();
  auto listener = engine.listen(argv[1]).value();
  main_thread = dts::Interrupter::for_this_thread().value();
  for (const int number : {SIGINT, SIGTERM})
    std::signal(number, [](int) { main_thread->interrupt(); });
  std::cout << "listening on " << listener.address().to_string() << std::endl;

  while (true) {
    auto incoming = listener.receive({}, kRequestBytesMax);
    if (incoming.code() == dts::Errc::kInterrupted) return 0;
    auto& [client, request] = incoming.value();
    if (!request) continue;  // The client has gone, or broke the limit. Its handle closes it.
    const std::string_view text = request->text();
    const std::string_view verb = text.substr(0, text.find(' '));
    const auto slice = look_up(verb, std::string(text.substr(verb.size())), region);
    if (verb == "commit") continue;
    // A client that reads no replies must not hold the others up.
    const std::chrono::seconds at_once(0);
    const auto sent = slice ? client.send(slice->encode(), at_once) : client.send("", at_once);
    if (sent.code() == dts::Errc::kInterrupted) return 0;
    if (!sent) client.abort();
  }
} catch (const std::exception& failure) {
  std::cerr << "kvserver: " << failure.what() << '\n';
  return 1;
}
