// What exit() and fork() do to connections, through every interface.
#include <gtest/gtest.h>
#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <boost/asio/io_context.hpp>
#include <future>
#include <thread>

#include "base/bytes.h"
#include "dts/asio.h"
#include "dts/c.h"
#include "dts/dts.h"
#include "dts/logging.h"
#include "tests/host/child.h"
#include "tests/host/relay.h"
#include "tests/host/rig.h"

// A child starts an engine although its parent has threads, and one exits from a signal handler.
// The sanitizer's own pause at exit would last as long as dts holds the other threads.
extern "C" const char* __tsan_default_options() {  // NOLINT: the sanitizer's own name.
  return "die_after_fork=0:report_signal_unsafe=0:report_thread_leaks=0:atexit_sleep_ms=0";
}
// A child that calls exit() holds its parent's memory, and handles that it never destroys.
extern "C" const char* __lsan_default_options() {  // NOLINT
  return "leak_check_at_exit=0";
}

namespace dts::test {
namespace {

using namespace std::chrono_literals;

const std::string kYaml = "paths: [{name: tcp, transport: tcp}]\nsession_timeout: 1h\n";
// More than the receiver's message_buffer holds, and less than both ends' together.
constexpr int kMessages = 400;

std::string message(int number) { return std::to_string(number) + std::string(1000, 'x'); }

Engine make_engine() { return Engine::create(Context::create(config_of(kYaml)).value()).value(); }

void send_all(Connection& connection) {
  for (int i = 0; i < kMessages; ++i) connection.send(message(i)).value();
}

void send_all(End& end, const Address& address) {
  end.connection = end.worker->connect(address).value();
  for (int posted = 0; end.count(Kind::kDone) < kMessages; end.poll(1ms)) {
    while (posted < kMessages &&
           end.worker->post(end.connection, Operation::send(message(posted))).value() == 1) {
      ++posted;
    }
  }
}

// Whether the signal with this context has made a system call return EINTR.
bool has_ended_a_wait(const ucontext_t& context) {
#ifdef __aarch64__
  return static_cast<long>(context.uc_mcontext.regs[0]) == -EINTR;
#else
  return context.uc_mcontext.gregs[REG_RAX] == -EINTR;
#endif
}

struct Ending {
  const char* name;
  Errc status;  // That the receiver's kClosed has.
  void (*send_and_end)(const Address&);
};

const Ending kEndings[] = {
    {"WorkerDestructor", Errc::kPeerLost,
     [](const Address& address) {
       End end(config_of(kYaml));
       send_all(end, address);
       Worker destroyed = std::move(*end.worker);
       end.worker.reset();
     }},
    {"WorkerExit", Errc::kPeerLost,
     [](const Address& address) {
       End end(config_of(kYaml));
       send_all(end, address);
       std::exit(0);
     }},
    {"ExitWhileAnotherThreadPolls", Errc::kPeerLost,
     [](const Address& address) {
       std::promise<void> sent;
       std::thread([&] {
         End end(config_of(kYaml));
         send_all(end, address);
         sent.set_value();
         while (end.count(Kind::kClosed) == 0) end.poll(1h);
         std::abort();
       }).detach();
       sent.get_future().wait();
       std::exit(0);
     }},
    {"ExitFromASignalHandler", Errc::kPeerLost,
     [](const Address& address) {
       End end(config_of(kYaml));
       send_all(end, address);
       while (end.info().condition != Condition::kSlowReceiver) end.poll(1ms);
       // A bare worker cannot deliver if the signal finds it at work.
       struct sigaction action {};
       action.sa_flags = SA_SIGINFO;
       action.sa_sigaction = [](int, siginfo_t*, void* context) {
         if (has_ended_a_wait(*static_cast<ucontext_t*>(context))) std::exit(0);
       };
       ::sigaction(SIGALRM, &action, nullptr);
       ::ualarm(20'000, 20'000);
       while (true) end.poll(1h);
     }},
    {"ConnectionDestructor", Errc::kOk,
     [](const Address& address) {
       Connection connection = make_engine().connect(address).value();
       send_all(connection);
     }},
    {"ExitWhileACallWaits", Errc::kPeerLost,
     [](const Address& address) {
       Connection connection = make_engine().connect(address).value();
       std::thread([&] { connection.receive().value(); }).detach();
       send_all(connection);
       std::exit(0);
     }},
    {"ExitFromAHandlerThatInterruptsAWaitingCall", Errc::kOk,
     [](const Address& address) {
       static Connection connection = make_engine().connect(address).value();
       send_all(connection);
       while (connection.info()->condition != Condition::kSlowReceiver)
         (void)connection.receive(1ms);
       std::signal(SIGALRM, [](int) { std::exit(0); });
       ::ualarm(20'000, 0);
       (void)connection.receive();
     }},
    {"ExitFromAHandlerWhileCallsAreAtWork", Errc::kOk,
     [](const Address& address) {
       static Connection connection = make_engine().connect(address).value();
       send_all(connection);
       static std::array<char, 1> never;
       static Batch batch = connection.submit(std::array{Operation::receive(never)}).value();
       // It exits at the worst moment if there is one: test() is true if the engine refuses it.
       std::signal(SIGALRM, [](int) {
         static int signals = 0;
         if (batch.test() || ++signals == 100) std::exit(0);
       });
       ::ualarm(1000, 1000);
       while (!batch.test()) continue;
       std::abort();
     }},
    {"AnExitHandlerJoinsAThreadThatFlushes", Errc::kOk,
     [](const Address& address) {
       static Connection connection = make_engine().connect(address).value();
       connection.flush().value();
       std::atexit([] {
         std::thread([] {
           connection.flush().value();
           send_all(connection);
         }).join();
       });
       std::signal(SIGALRM, [](int) { std::exit(0); });
       ::ualarm(20'000, 0);
       (void)connection.receive();
     }},
    {"BackgroundWorkerExit", Errc::kPeerLost,
     [](const Address& address) {
       End end(config_of(kYaml));
       end.worker = Worker::create(end.context, {.background_progress = true}).value();
       send_all(end, address);
       std::exit(0);
     }},
    {"SendsFromAnExitHandler", Errc::kPeerLost,
     [](const Address& address) {
       static Connection* connection = nullptr;
       std::atexit([] { send_all(*connection); });
       connection = new Connection(make_engine().connect(address).value());
       std::exit(0);
     }},
    {"Asio", Errc::kOk,
     [](const Address& address) {
       boost::asio::io_context io;
       AsyncConnection connection;
       async_connect(io.get_executor(), make_engine(), std::vector{address},
                     [&](auto, AsyncConnection made) {
                       connection = std::move(made);
                       for (int i = 0; i < kMessages; ++i)
                         connection.async_send(message(i), [](auto) {});
                     });
       io.run();
     }},
    {"C", Errc::kOk,
     [](const Address& address) {
       dts_engine* engine = nullptr;
       dts_connection* connection = nullptr;
       dts_engine_create_from_yaml(kYaml.c_str(), &engine);
       dts_connect(engine, address.to_string().c_str(), DTS_FOREVER, &connection);
       for (int i = 0; i < kMessages; ++i) {
         dts_send(connection, nullptr, message(i).data(), message(i).size(), DTS_FOREVER);
       }
       dts_connection_destroy(connection);
       dts_engine_destroy(engine);
     }},
};

class ProgramEnds : public Rig, public testing::WithParamInterface<Ending> {};

TEST_P(ProgramEnds, ItsSendsArriveThoughNothingIsReadUntilItHasGone) {
  End& server = add_end(config_of(kYaml));
  const Address address = server.worker->listen(address_of("127.0.0.1:0")).value().address;
  Child sender([&] {
    GetParam().send_and_end(address);
    return 0;
  });
  until([&] { return sender.status().has_value(); });
  EXPECT_EQ(sender.status(), 0);
  next(server, Kind::kConnected);
  Bytes& got = keep(Bytes(2000));
  for (int i = 0; i < kMessages; ++i) {
    const Event event = run(server, Operation::receive(got));
    ASSERT_EQ(text_of(ByteView(got).first(event.size)), message(i));
  }
  EXPECT_EQ(next(server, Kind::kClosed).status, GetParam().status);
}

INSTANTIATE_TEST_SUITE_P(How, ProgramEnds, testing::ValuesIn(kEndings),
                         [](const auto& each) { return each.param.name; });

using Exits = Rig;

TEST_F(Exits, NoPeerReachesARegionWhoseMemoryHasBeenFreed) {
  End& server = add_end(config_of(kYaml));
  const Address address = server.worker->listen(address_of("127.0.0.1:0")).value().address;
  Child owner([&] {
    constexpr std::size_t kBytes = 4096;
    void* const page =
        mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    End end(config_of(kYaml));
    const Region region = end.context.register_region({page, kBytes}).value();
    end.connection = end.worker->connect(address).value();
    while (end.count(Kind::kConnected) == 0) end.poll(1ms);
    end.post(Operation::send(region.share().encode()));
    while (*static_cast<volatile char*>(page) == 0) end.poll(1ms);
    end.post(Operation::send("unconfirmed"));
    mprotect(page, kBytes, PROT_NONE);  // As a static destructor that frees it.
    std::exit(0);
    return 0;
  });
  next(server, Kind::kConnected);
  Bytes& got = keep(Bytes(100));
  const Event shared = run(server, Operation::receive(got));
  const RemoteSlice slice = RemoteSlice::decode(ByteView(got).first(shared.size)).value();
  until([&] {
    (void)server.worker->post(server.connection, Operation::write(bytes_of("x"), slice));
    return owner.status().has_value();
  });
  EXPECT_EQ(owner.status(), 0);
  EXPECT_EQ(run(server, Operation::receive(got)).size, 11);
}

class CallingSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit CallingSink(std::function<void()> on_line) : on_line_(std::move(on_line)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& /*line*/) override { on_line_(); }
  void flush_() override {}

  std::function<void()> on_line_;
};

// The engine's thread logs the end of a connection, and stays in the logger until exit() has woken
// a worker that is newer than the engine's.
TEST_F(Exits, AnEngineThreadThatIsAtWorkMakesWay) {
  End& server = add_end(config_of(kYaml));
  const Address address = server.worker->listen(address_of("127.0.0.1:0")).value().address;
  const Fd has_logger(eventfd(0, EFD_NONBLOCK));
  Child child([&] {
    const Connection connection = make_engine().connect(address).value();
    End newer(config_of(kYaml));
    std::atomic<bool> is_at_work = false;
    const auto stay = [&, exiting_thread = std::this_thread::get_id()] {
      if (std::this_thread::get_id() == exiting_thread || is_at_work.exchange(true)) return;
      pollfd woken{.fd = newer.worker->fd(), .events = POLLIN};
      ::poll(&woken, 1, -1);
    };
    set_logger(std::make_shared<spdlog::logger>("test", std::make_shared<CallingSink>(stay)));
    eventfd_write(has_logger.get(), 1);
    while (!is_at_work) std::this_thread::yield();
    std::exit(0);
    return 0;
  });
  next(server, Kind::kConnected);
  eventfd_t count = 0;
  until([&] { return eventfd_read(has_logger.get(), &count) == 0; });
  server.worker->abort(server.connection);
  next(server, Kind::kClosed);
  EXPECT_EQ(child.wait(), 0);
}

// Stands for a library that is finalised after dts.
std::function<void()>* last_destructor = nullptr;

TEST_F(Exits, ALaterDestructorCanJoinAPollingThreadAndDestroyHandles) {
  Child child([] {
    static std::atomic<bool> stop = false;
    auto* const end = new End(config_of(kYaml));
    auto* const poller = new std::thread([end] {
      while (!stop) end->worker->poll(1ms);
    });
    auto* const listener = new Listener(make_engine().listen("127.0.0.1:0").value());
    auto* const connection = new Connection(make_engine().connect(listener->address()).value());
    // libc flushes its streams after every destructor.
    last_destructor = new std::function<void()>([=] {
      stop = true;
      poller->join();
      delete connection;
      delete listener;
      ::_exit(0);
    });
    const cookie_io_functions_t calls{.write = [](void*, const char*, std::size_t) -> ssize_t {
      (*last_destructor)();
      return 0;
    }};
    std::fputc('x', fopencookie(nullptr, "w", calls));
    std::exit(1);
    return 0;
  });
  EXPECT_EQ(child.wait(), 0);
}

template <typename T>
bool names_the_fork(const Result<T>& result) {
  return result.code() == Errc::kUnsupported &&
         result.error().message.find("fork") != std::string::npos;
}

TEST(Fork, AChildsCallsFailAndItsDestructorsLeaveTheParentAlone) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot follow a child's thread that reuses a parent's stack";
#endif
  struct Handles {
    Engine engine = make_engine();
    Listener listener = engine.listen("127.0.0.1:0").value();
    Connection client = engine.connect(listener.address()).value();
    Connection server = listener.accept().value();
    std::array<std::uint64_t, 1> word{};
    Region region = engine.context().register_region(word).value();
    boost::asio::io_context io;
    AsyncConnection async{io.get_executor(), engine.connect(listener.address()).value()};
  };
  std::optional<Handles> held(std::in_place);
  std::string heard;
  std::optional batch = held->client.submit(std::array{Operation::receive(heard)}).value();
  held->async.async_receive([&](auto, const Message& got) { heard = got.text(); });
  Connection async_peer = held->listener.accept().value();

  held->io.notify_fork(boost::asio::io_context::fork_prepare);
  Child child([&] {
    held->io.notify_fork(boost::asio::io_context::fork_child);
    const Address address = held->listener.address();
    const bool all_fail =
        names_the_fork(held->client.send("x")) && names_the_fork(held->server.receive()) &&
        names_the_fork(held->listener.accept()) && names_the_fork(held->engine.connect(address)) &&
        names_the_fork(held->engine.context().register_region(held->word)) &&
        names_the_fork(Worker::create(held->engine.context())) &&
        held->region.revoke().code == Errc::kUnsupported;
    const bool batch_fails = batch->test() && names_the_fork(batch->wait());
    batch.reset();
    held.reset();
    return all_fail && batch_fails && make_engine().connect(address).value().send("from the child")
               ? 0
               : 1;
  });
  held->io.notify_fork(boost::asio::io_context::fork_parent);

  EXPECT_EQ(child.wait(), 0);
  EXPECT_EQ(held->listener.accept().value().receive().value().text(), "from the child");
  EXPECT_TRUE(held->client.fetch_add(held->region.share(), 1));
  EXPECT_TRUE(async_peer.send("still here"));
  held->io.run();
  EXPECT_EQ(heard, "still here");
}

using Forks = Rig;

TEST_F(Forks, AChildThatDestroysAWorkerOrExitsEndsNoConnection) {
  End& client = add_end(config_of(kYaml));
  End& server = add_end(config_of(kYaml));
  connect(client, server.worker->listen(address_of("127.0.0.1:0")).value().address, server);
  Child child([&] {
    const auto events = client.worker->poll(1h);
    const bool all_fail =
        events.size() == 1 && events[0].status == Errc::kUnsupported &&
        names_the_fork(client.worker->post(client.connection, Operation::flush())) &&
        names_the_fork(client.worker->info(client.connection));
    client.worker.reset();
    std::exit(all_fail ? 0 : 1);
    return 0;
  });
  EXPECT_EQ(child.wait(), 0);
  expect_message_passes(client, server);
  expect_message_passes(server, client);
  EXPECT_EQ(client.info().switch_count, 0);
}

TEST_F(Forks, AContextThatHasHadNoWorkerServesAChild) {
  const Context context = Context::create(config_of(kYaml)).value();
  EXPECT_EQ(Child([&] { return Worker::create(context) ? 0 : 1; }).wait(), 0);
}

TEST_F(Forks, AKilledPeerIsNoticedThoughItsChildLives) {
  End& server = add_end(config_of(kYaml));
  const Address address = server.worker->listen(address_of("127.0.0.1:0")).value().address;
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  Child parent([&] {
    writer.reset();
    Connection connection = make_engine().connect(address).value();
    connection.send("forking").value();
    connection.receive().value();
    char byte = 0;
    if (::fork() == 0)
      ::_exit(static_cast<int>(::read(reader.get(), &byte, 1)));  // Until the test ends.
    return ::raise(SIGKILL);
  });
  next(server, Kind::kConnected);
  run(server, Operation::receive(keep(Bytes(16))));
  server.post(Operation::send("go"));
  EXPECT_EQ(next(server, Kind::kClosed).status, Errc::kPeerLost);
}

}  // namespace
}  // namespace dts::test
