// What someone on the wire can see and do, and how keys change.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "base/bytes.h"
#include "tests/host/relayed.h"
#include "tests/host/warnings.h"

namespace dts::test {
namespace {

using testing::HasSubstr;

const std::string kOldKey = "dts-key-1:" + std::string(64, 'a') + '\n';
const std::string kNewKey = "dts-key-1:" + std::string(64, 'b') + '\n';

// Returns the line of a config that names the file.
std::string write_keys(const std::string& name, const std::string& text) {
  const std::string file = testing::TempDir() + name;
  std::ofstream(file + ".new", std::ios::binary) << text;
  std::filesystem::rename(file + ".new", file);
  return "key_file: " + file + '\n';
}

class OnTheWire : public Relayed {
 protected:
  // Both ways: a write, a read and a message.
  void expect_data_crosses() {
    std::ranges::fill(target, std::byte{});
    ASSERT_EQ(run(*client, Operation::write(source, shared.share())).status, Errc::kOk);
    EXPECT_EQ(target, source);
    Bytes& copy = keep(Bytes(source.size()));
    ASSERT_EQ(run(*client, Operation::read(copy, shared.share())).status, Errc::kOk);
    EXPECT_EQ(copy, source);
    expect_message_passes(*client, *server);
  }
  bool capture_shows_payload(const std::string& yaml) {
    start(yaml);
    Bytes capture;
    relay->tap = [&](Bytes& bytes, bool) {
      capture.insert(capture.end(), bytes.begin(), bytes.end());
    };
    expect_data_crosses();
    relay->tap = nullptr;
    EXPECT_GT(capture.size(), 2 * source.size());
    return !std::ranges::search(capture, std::span(source).subspan(5000, 16)).empty();
  }

  const std::string key = write_keys("key", kOldKey) + "connect_timeout: 1min\n";
};

TEST_F(OnTheWire, AKeyHidesThePayload) {
  EXPECT_FALSE(capture_shows_payload(kOnePath + key));
  EXPECT_TRUE(client->info().paths[0].is_encrypted);
  EXPECT_TRUE(server->info().paths[0].is_encrypted);
}

TEST_F(OnTheWire, UnlessThePathSaysOtherwise) {
  EXPECT_TRUE(
      capture_shows_payload("paths: [{name: main, transport: tcp, encrypt: false}]\n" + key));
  EXPECT_FALSE(client->info().paths[0].is_encrypted);
  EXPECT_FALSE(client->info().paths[0].lacks_encryption);
}

TEST_F(OnTheWire, TamperingCostsOnlyTheLink) {
  start(kOnePath + key);
  const std::function<void(Bytes&)> attacks[] = {
      [](Bytes& bytes) { bytes[bytes.size() / 2] ^= std::byte{1}; },
      [](Bytes& bytes) { bytes.resize(bytes.size() / 2); },
      [](Bytes& bytes) {
        const Bytes again = bytes;
        bytes.insert(bytes.end(), again.begin(), again.end());
      },
      [](Bytes& bytes) { std::ranges::fill(bytes, std::byte{0xee}); }};
  // Memory holds only zeros, and bytes that the peer has sent.
  also_poll_ = [this] {
    relay->poll();
    ASSERT_TRUE(std::ranges::equal(target, source, [](std::byte got, std::byte sent) {
      return got == sent || got == std::byte{};
    }));
  };
  for (const auto& attack : attacks) {
    for (const bool at_target : {true, false}) {
      const std::uint64_t switches = client->info().switch_count;
      bool has_struck = false;
      relay->tap = [&](Bytes& bytes, bool to_target) {
        if (to_target == at_target && bytes.size() > 1000 && !std::exchange(has_struck, true))
          attack(bytes);
      };
      expect_data_crosses();
      relay->tap = nullptr;
      EXPECT_TRUE(has_struck);
      EXPECT_GT(client->info().switch_count, switches);
    }
  }
}

TEST_F(OnTheWire, AWholeRecordCannotBeReplayed) {
  start(kOnePath + key + "heartbeat: 1h\ndetect_floor: 10s");
  expect_message_passes(*client, *server);
  Bytes recorded;
  relay->tap = [&](Bytes& bytes, bool to_target) {
    if (to_target && recorded.empty()) recorded = bytes;
  };
  expect_message_passes(*client, *server);
  relay->inject(recorded);
  until([&] { return server->info().switch_count != 0; });
  relay->tap = nullptr;
  EXPECT_THAT(server->info().reason, HasSubstr("failed authentication"));
  EXPECT_EQ(server->count(Kind::kMessage), 0U);
  expect_data_crosses();
}

TEST_F(OnTheWire, NobodyCanClearTheOfferOfEncryption) {
  End& listening = add_end(config_of(kOnePath + key));
  relay.emplace(listening.worker->listen(address_of("127.0.0.1:0")).value().address);
  also_poll_ = [this] { relay->poll(); };
  for (const bool in_offer : {true, false}) {
    relay->tap = [in_offer](Bytes& bytes, bool to_target) {
      // The path's name, its transport, and its flags.
      const auto found = std::ranges::search(bytes, bytes_of("main\x02\x09"));
      if (to_target == in_offer && !found.empty()) found.back() = std::byte{1};
    };
    End& dialling = add_end(config_of(kOnePath + key));
    dialling.connection = dialling.worker->connect(relay->address()).value();
    EXPECT_EQ(next(dialling, Kind::kClosed).status, Errc::kWrongKey);
  }
}

class Peers : public Rig {
 protected:
  End& with(const std::string& yaml) {
    return add_end(config_of(kOnePath + "connect_timeout: 1min\n" + yaml));
  }
  Error try_to_connect(End& from, End& to) {
    from.events.clear();
    const Address address = to.worker->listen(address_of("127.0.0.1:0")).value().address;
    from.connection = from.worker->connect(address).value();
    until([&] { return from.count(Kind::kConnected) + from.count(Kind::kClosed) != 0; });
    return from.info().error;
  }

  const std::string key = write_keys("key", kOldKey);
};

TEST_F(Peers, OneThatDoesNotEncryptConnectsWithOneWarning) {
  const Warnings warnings;
  End& willing = with(key);
  End& clear = with(key + "encrypt: false");
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(try_to_connect(willing, clear).code, Errc::kOk);
    EXPECT_TRUE(willing.info().paths[0].lacks_encryption);
    EXPECT_EQ(try_to_connect(clear, willing).code, Errc::kOk);
  }
  EXPECT_EQ(warnings.count("not encrypted on main"), 1U);
}

TEST_F(Peers, RequiredRefusesItAtEitherEnd) {
  End& strict = with(key + "encrypt: required");
  End& clear = with(key + "encrypt: false");
  EXPECT_THAT(try_to_connect(strict, clear).message,
              HasSubstr("connecting end has `encrypt: required`"));
  EXPECT_THAT(try_to_connect(clear, strict).message,
              HasSubstr("accepting end has `encrypt: required`"));
  EXPECT_EQ(try_to_connect(with(key), strict).code, Errc::kOk);
}

TEST_F(Peers, RequiredAsksNothingOfAPathThatThePeerLacks) {
  End& strict = add_end(config_of(key + "encrypt: required\npaths: [{name: main, transport: tcp}, "
                                        "{name: spare, transport: tcp, interface: absent0}]"));
  EXPECT_EQ(try_to_connect(strict, with(key)).code, Errc::kOk);
}

TEST_F(Peers, AContextsFirstWorkerHasTheLatestKeys) {
  End& server = with(write_keys("new", kNewKey));
  End& client = with("");
  client.worker.reset();
  client.context = Context::create(config_of(kOnePath + write_keys("changing", kOldKey))).value();
  write_keys("changing", kNewKey);
  client.worker = Worker::create(client.context).value();
  EXPECT_EQ(try_to_connect(client, server).code, Errc::kOk);
}

TEST_F(Peers, AKeyFileIsReadAsPeopleSaveIt) {
  End& server =
      with(write_keys("saved", "\xEF\xBB\xBF# the fleet's\r\n\r\n  " + kNewKey.substr(0, 74) +
                                   " # new\r\n" + kOldKey.substr(0, 74)));
  EXPECT_EQ(try_to_connect(with(key), server).code, Errc::kOk);
  EXPECT_EQ(try_to_connect(server, with(key)).code, Errc::kWrongKey) << "it proves its first key";
  const auto problem = [](const std::string& text) {
    return Context::create(config_of(write_keys("bad", text))).error().message;
  };
  EXPECT_THAT(problem(kOldKey + "oops"), HasSubstr("line 2, is not a key"));
  EXPECT_THAT(problem("# none\n"), HasSubstr("is not a key"));
  EXPECT_THAT(problem(kOldKey + kOldKey + kOldKey + kOldKey + kNewKey),
              HasSubstr("more than 4 keys"));
  EXPECT_THAT(problem(kOldKey + std::string(5000, '#')), HasSubstr("over 4096 bytes"));
}

TEST_F(Peers, ABadOrMissingFileKeepsTheKeysAndAGoodOneReplacesThem) {
  const Warnings warnings;
  End& server = with(write_keys("changing", kOldKey));
  End& old = with(key);
  write_keys("changing", "dts-key-1:cut short");
  until([&] {
    return warnings.count("is not a key; make one with `dts keygen`; keeping the keys") == 1;
  });
  std::filesystem::remove(server.context.config().key_file);
  until([&] { return warnings.count("cannot read") == 1; });
  connect(old, server.worker->listen(address_of("127.0.0.1:0")).value().address, server);

  write_keys("changing", kNewKey);
  until([&] { return warnings.count("again; connecting with key") == 1; });
  expect_message_passes(old, server);
  EXPECT_EQ(try_to_connect(old, server).code, Errc::kWrongKey);
  EXPECT_EQ(try_to_connect(with(write_keys("new", kNewKey)), server).code, Errc::kOk);
}

}  // namespace
}  // namespace dts::test
