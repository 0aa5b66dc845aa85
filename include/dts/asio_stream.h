// A connection as a stream of bytes, for Asio's composed operations and Boost.Beast.
#pragma once

#include <algorithm>
#include <boost/asio/buffer.hpp>
#include <boost/beast/core/role.hpp>
#include <boost/system/system_error.hpp>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "dts/asio.h"

namespace dts {

// An AsyncReadStream, AsyncWriteStream, SyncReadStream and SyncWriteStream. One thread at a time
// may use it, and one read and one write may be pending. A write copies its bytes when it starts; a
// read's buffers must stay until its handler has run.
//
// Each write sends one message of up to `eager_limit`, so it waits for the peer's application only
// once `message_buffer` is full. Reads ignore the bounds of messages, drop notices, and fail with
// eof after a clean close. There is no half-close.
class Stream {
  using ErrorCode = boost::system::error_code;

 public:
  using executor_type = AsyncConnection::executor_type;

  explicit Stream(AsyncConnection connection) : connection_(std::move(connection)) {
    if (const auto& open = connection_.connection_) {
      const std::size_t eager_limit = Callbacks::engine(*open).context().config().eager_limit;
      write_bytes_max_ = std::max(write_bytes_max_, eager_limit);
    }
  }

  executor_type get_executor() const noexcept { return connection_.get_executor(); }
  // To close or cancel, and for one-sided operations.
  AsyncConnection& connection() { return connection_; }

  template <typename Buffers, typename Token>
  auto async_read_some(const Buffers& into, Token&& token) {
    return connection_.initiate<Message, void(ErrorCode, std::size_t)>(
        std::forward<Token>(token), boost::asio::cancellation_type::all,
        [unread = unread_, size = boost::asio::buffer_size(into)](Connection& connection,
                                                                  auto done) -> Callbacks::Cancel {
          if (size != 0 && unread->empty()) {
            return Callbacks::receive(connection, Connection::kReceiveBytesDefault, true,
                                      std::move(done));
          }
          done(Message());
          return nullptr;
        },
        [unread = unread_, into](ErrorCode error, Result<Message>& message) {
          if (!message) return std::tuple(read_error(error), std::size_t{0});
          if (unread->empty()) *unread = {std::move(*message)};
          return std::tuple(error, unread->take(into));
        });
  }

  template <typename Buffers, typename Token>
  auto async_write_some(const Buffers& from, Token&& token) {
    const Piece piece = first_piece(from);
    return connection_.initiate<Callbacks::Outcome, void(ErrorCode, std::size_t)>(
        std::forward<Token>(token), boost::asio::cancellation_type::terminal,
        [piece](Connection& connection, auto done) -> Callbacks::Cancel {
          if (piece.size != 0) {
            const Operation send = Operation::send(Operation::List(piece.parts));
            return Callbacks::submit(connection, send, std::move(done));
          }
          done(Callbacks::Outcome());
          return nullptr;
        },
        [size = piece.size](ErrorCode error, auto&) {
          return std::tuple(error, error ? 0 : size);
        });
  }

  template <typename Buffers>
  std::size_t read_some(const Buffers& into, ErrorCode& error) {
    error = open_error();
    while (!error && unread_->empty() && boost::asio::buffer_size(into) != 0) {
      Result<Message> message = connection_.blocking().receive();
      error = read_error(asio_detail::to_error_code(message.code()));
      if (message) *unread_ = {std::move(*message)};
    }
    return unread_->take(into);
  }
  template <typename Buffers>
  std::size_t read_some(const Buffers& into) {
    ErrorCode error;
    const std::size_t size = read_some(into, error);
    return error ? throw boost::system::system_error(error, "read_some") : size;
  }

  template <typename Buffers>
  std::size_t write_some(const Buffers& from, ErrorCode& error) {
    error = open_error();
    std::vector<std::byte> bytes(std::min(boost::asio::buffer_size(from), write_bytes_max_));
    if (error || bytes.empty()) return 0;
    boost::asio::buffer_copy(boost::asio::buffer(bytes), from);
    error = asio_detail::to_error_code(connection_.blocking().send(bytes).code());
    return error ? 0 : bytes.size();
  }
  template <typename Buffers>
  std::size_t write_some(const Buffers& from) {
    ErrorCode error;
    const std::size_t size = write_some(from, error);
    return error ? throw boost::system::system_error(error, "write_some") : size;
  }

  // Beast finds these three by their names: to end a WebSocket, and when one times out.
  friend void teardown(boost::beast::role_type, Stream& stream, ErrorCode& error) {
    error = stream.open_error();
    if (!error) error = asio_detail::to_error_code(stream.connection_.blocking().close().code());
  }
  template <typename Handler>
  friend void async_teardown(boost::beast::role_type, Stream& stream, Handler&& handler) {
    stream.connection_.async_close(std::forward<Handler>(handler));
  }
  friend void beast_close_socket(Stream& stream) {
    stream.connection_.cancel();
    stream.connection_.async_abort([](ErrorCode) {});
  }

 private:
  // What is left of the latest message. A pending read shares it, since the stream may go first.
  struct Unread {
    bool empty() const { return offset == message.bytes().size(); }
    template <typename Buffers>
    std::size_t take(const Buffers& into) {
      const std::span<const std::byte> rest = message.bytes().subspan(offset);
      const std::size_t size =
          boost::asio::buffer_copy(into, boost::asio::const_buffer(rest.data(), rest.size()));
      offset += size;
      if (empty()) *this = {};
      return size;
    }

    Message message;
    std::size_t offset = 0;
  };

  // As much of a buffer sequence as one message takes.
  struct Piece {
    std::vector<Buffer> parts;
    std::size_t size = 0;
  };

  template <typename Buffers>
  Piece first_piece(const Buffers& from) const {
    Piece piece;
    const auto end = boost::asio::buffer_sequence_end(from);
    for (auto at = boost::asio::buffer_sequence_begin(from);
         at != end && piece.size < write_bytes_max_; ++at) {
      const boost::asio::const_buffer part(*at);
      const std::size_t size = std::min(part.size(), write_bytes_max_ - piece.size);
      piece.parts.emplace_back(const_cast<void*>(part.data()), size);  // A send only reads it.
      piece.size += size;
    }
    return piece;
  }

  static ErrorCode read_error(ErrorCode error) {
    return error == make_error_code(Errc::kClosed) ? boost::asio::error::eof : error;
  }
  ErrorCode open_error() const {
    return connection_.connection_ ? ErrorCode() : make_error_code(Errc::kClosed);
  }

  AsyncConnection connection_;
  std::shared_ptr<Unread> unread_ = std::make_shared<Unread>();
  std::size_t write_bytes_max_ = 1024;  // For a config with next to no `eager_limit`.
};

}  // namespace dts
