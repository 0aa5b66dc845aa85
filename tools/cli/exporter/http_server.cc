#include "tools/cli/exporter/http_server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_static_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/span_body.hpp>
#include <boost/beast/http/write.hpp>
#include <csignal>
#include <cstring>
#include <deque>

#include "dts/error.h"

namespace dts::cli::exporter {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

constexpr std::size_t kRequestBytesMax = 8 << 10;
constexpr std::size_t kClientsMax = 64;
constexpr auto kRequestTime = 2s;
constexpr auto kReplyTime = 10s;
constexpr auto kCloseTime = 1s;
constexpr auto kAcceptPause = 100ms;

// One request and its reply, after which the connection closes. Its pending calls own it.
class Client : public std::enable_shared_from_this<Client> {
 public:
  Client(tcp::socket socket, const PageSource& source)
      : socket_(std::move(socket)), timer_(socket_.get_executor()), source_(source) {}

  void start() {
    parser_.header_limit(kRequestBytesMax);
    limit_to(kRequestTime);
    http::async_read_header(
        socket_, input_, parser_,
        [self = shared_from_this()](error_code error, std::size_t) { self->on_request(error); });
  }
  void close() {
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
  }

 private:
  // Ends the pending call then. A request that is late still gets a reply.
  void limit_to(std::chrono::seconds time) {
    timer_.expires_after(time);
    timer_.async_wait([self = shared_from_this()](error_code error) {
      if (error || self->timer_.expiry() > std::chrono::steady_clock::now()) return;
      self->page_ ? self->close() : self->refuse(http::status::request_timeout);
    });
  }

  void on_request(error_code error) {
    if (page_) return;  // It was late.
    if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      return refuse(http::status::request_header_fields_too_large);
    }
    if (error == http::error::body_limit) return refuse(http::status::payload_too_large);
    if (error) return refuse(http::status::bad_request);
    const auto& request = parser_.get();
    if (request.method() != http::verb::get && request.method() != http::verb::head) {
      reply_.set(http::field::allow, "GET, HEAD");
      return refuse(http::status::method_not_allowed);
    }
    if (!parser_.is_done()) return refuse(http::status::payload_too_large);
    if (request.target().substr(0, request.target().find('?')) != "/metrics") {
      return reply(http::status::not_found, std::make_shared<std::string>("See /metrics\n"));
    }
    try {
      reply(http::status::ok, source_());
    } catch (const Exception& failure) {
      reply(http::status::internal_server_error,
            std::make_shared<std::string>(failure.what() + std::string("\n")));
    }
  }

  void refuse(http::status status) {
    error_code ignored;
    socket_.cancel(ignored);
    reply(status, std::make_shared<std::string>(std::string(http::obsolete_reason(status)) + '\n'));
  }

  void reply(http::status status, std::shared_ptr<const std::string> page) {
    page_ = std::move(page);
    reply_.result(status);
    reply_.keep_alive(false);
    reply_.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    reply_.content_length(page_->size());
    if (parser_.get().method() != http::verb::head) reply_.body() = {page_->data(), page_->size()};
    limit_to(kReplyTime);
    http::async_write(socket_, reply_, [self = shared_from_this()](error_code error, std::size_t) {
      self->socket_.shutdown(tcp::socket::shutdown_send, error);
      self->limit_to(kCloseTime);
      self->discard_input();
    });
  }

  // Closing with input unread would reset the connection, and the client might lose the reply.
  void discard_input() {
    input_.clear();
    socket_.async_read_some(input_.prepare(input_.max_size()),
                            [self = shared_from_this()](error_code error, std::size_t) {
                              error ? self->close() : self->discard_input();
                            });
  }

  tcp::socket socket_;
  asio::steady_timer timer_;
  const PageSource& source_;
  boost::beast::flat_static_buffer<kRequestBytesMax> input_;
  http::request_parser<http::empty_body> parser_;
  std::shared_ptr<const std::string> page_;  // Set once the reply has begun.
  http::response<http::span_body<const char>> reply_;
};

class Listener {
 public:
  Listener(asio::io_context& loop, const PageSource& source)
      : acceptor_(loop), pause_(loop), source_(source) {}

  Address listen(const Address& address) try {
    tcp::endpoint endpoint;
    std::memcpy(endpoint.data(), address.data(), address.size());
    acceptor_ = tcp::acceptor(acceptor_.get_executor(), endpoint);
    accept();
    return address.with_port(acceptor_.local_endpoint().port());
  } catch (const boost::system::system_error& failure) {
    throw Exception(
        error_from_errno("listening on " + address.to_string(), failure.code().value()));
  }

 private:
  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (!error) admit(std::move(socket));
      pause_.expires_after(error ? kAcceptPause : 0ms);
      pause_.async_wait([this](error_code) { accept(); });
    });
  }

  // The oldest makes room, so that idle clients cannot keep a scrape out.
  void admit(tcp::socket socket) {
    std::erase_if(clients_, [](const auto& each) { return each.expired(); });
    if (clients_.size() == kClientsMax) {
      clients_.front().lock()->close();
      clients_.pop_front();
    }
    const auto client = std::make_shared<Client>(std::move(socket), source_);
    clients_.push_back(client);
    client->start();
  }

  tcp::acceptor acceptor_;
  asio::steady_timer pause_;
  const PageSource& source_;
  std::deque<std::weak_ptr<Client>> clients_;
};

}  // namespace

void serve_metrics(const Address& address, const std::function<void(const Address&)>& on_listening,
                   const PageSource& source) {
  asio::io_context loop(1);
  asio::signal_set signals(loop, SIGINT, SIGTERM);
  signals.async_wait([&loop](error_code, int) { loop.stop(); });
  Listener listener(loop, source);
  on_listening(listener.listen(address));
  loop.run();
}

}  // namespace dts::cli::exporter
