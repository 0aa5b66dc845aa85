// dts._native. Each wait here is short, so that the Python around it can take signals.
#include <pybind11/operators.h>
#include <pybind11/stl.h>

#include "base/bytes.h"
#include "dts/version.h"
#include "frontends/python/native/held_batch.h"
#include "frontends/python/native/pending.h"

namespace dts::python {
namespace {

using py::literals::operator""_a;
using Notice = std::optional<std::uint32_t>;
using Pages = std::vector<std::uint64_t>;

void raise_as_python(std::exception_ptr failure) {
  try {
    std::rethrow_exception(std::move(failure));
  } catch (const Exception& error) {
    // A peer's words and a file's name need not be UTF-8.
    const py::object raised =
        py::module_::import("dts.errors")
            .attr("from_code")(static_cast<int>(error.code()), py::bytes(error.what()));
    PyErr_SetObject(py::type::of(raised).ptr(), raised.ptr());
  }
}

void define_values(py::module_& module) {
  py::class_<RemoteSlice>(module, "RemoteSlice", "A name for part of a peer's region.")
      .def_readonly("size", &RemoteSlice::size)
      .def(
          "cut",
          [](const RemoteSlice& slice, std::uint64_t start, std::optional<std::uint64_t> size) {
            return slice.cut(start, size.value_or(UINT64_MAX));
          },
          "start"_a, "size"_a = py::none())
      .def("encode", [](const RemoteSlice& slice) { return py::bytes(text_of(slice.encode())); })
      .def_static("decode",
                  [](py::handle encoded) {
                    return RemoteSlice::decode(View(encoded).host_bytes()).value();
                  })
      .def(py::self == py::self)  // NOLINT(misc-redundant-expression): pybind11's notation.
      .def(py::pickle([](const RemoteSlice& slice) { return py::bytes(text_of(slice.encode())); },
                      [](const py::bytes& encoded) {
                        return RemoteSlice::decode(bytes_of(std::string_view(encoded))).value();
                      }));

  py::class_<Message>(module, "Message", py::buffer_protocol(),
                      "A read-only buffer. The notice of a write has no bytes.")
      .def_property_readonly("notice", &Message::notice)
      .def("__bytes__", [](const Message& message) { return py::bytes(message.text()); })
      .def("__len__", [](const Message& message) { return message.text().size(); })
      .def_buffer([](const Message& message) {
        return py::buffer_info(reinterpret_cast<const std::uint8_t*>(message.text().data()),
                               std::ssize(message.text()));
      });
}

HeldOperation into(const Operation& operation, py::handle memory) {
  const View view(memory);
  view.require_writable();
  return {operation, view};
}

Operation write_to(const RemoteSlice& to, Notice notice) {
  Operation write = Operation::write(ConstBuffer(), to);
  return notice ? write.with_notice(*notice) : write;
}

void define_operations(py::module_& module) {
  py::class_<HeldOperation>(module, "Operation", "One step of a batch. It can be used again.")
      .def_static(
          "send",
          [](py::handle source) {
            return HeldOperation{{Operation::Kind::kSend}, View(source)};
          },
          "source"_a)
      .def_static(
          "receive", [](py::handle memory) { return into({Operation::Kind::kReceive}, memory); },
          "into"_a)
      .def_static(
          "write",
          [](py::handle source, const RemoteSlice& to, Notice notice) {
            return HeldOperation{write_to(to, notice), View(source)};
          },
          "source"_a, "to"_a, "notice"_a = py::none())
      .def_static(
          "read",
          [](py::handle memory, const RemoteSlice& source) {
            return into(Operation::read(Buffer(), source), memory);
          },
          "into"_a, "source"_a)
      .def_static(
          "fetch_add",
          [](const RemoteSlice& word, std::uint64_t addend) {
            return HeldOperation{Operation::fetch_add(word, addend)};
          },
          "word"_a, "addend"_a)
      .def_static(
          "compare_swap",
          [](const RemoteSlice& word, std::uint64_t expected, std::uint64_t desired) {
            return HeldOperation{Operation::compare_swap(word, expected, desired)};
          },
          "word"_a, "expected"_a, "desired"_a)
      .def_static("flush", [] { return HeldOperation{Operation::flush()}; });

  py::class_<HeldBatch>(module, "Batch")
      .def("wait", &HeldBatch::wait)
      .def("cancel", &HeldBatch::cancel)
      .def("fd", &HeldBatch::fd)
      .def("check", &HeldBatch::check)
      .def("events", [](const HeldBatch& batch) {
        py::list events;
        for (const Event& event : batch.events()) {
          events.append(py::make_tuple(static_cast<int>(event.status), event.size, event.value,
                                       event.kind == Event::Kind::kNotice));
        }
        return events;
      });
}

// `first` is a write or a read, of the whole slice.
std::vector<HeldOperation> for_pages(const HeldOperation& first, std::size_t page_bytes,
                                     const Pages& local, const Pages& remote) {
  if (page_bytes == 0) refuse("a page needs at least one byte");
  if (local.size() != remote.size()) refuse("the two lists of pages differ in length");
  std::vector<HeldOperation> operations;
  operations.reserve(local.size());
  for (std::size_t index = 0; index < local.size(); ++index) {
    if (remote[index] >= first.operation.remote.size / page_bytes) {
      refuse("a page lies beyond the slice", Errc::kOutOfBounds);
    }
    const std::size_t offset = std::min(local[index], SIZE_MAX / page_bytes) * page_bytes;
    operations.push_back({first.operation, first.view.part(offset, page_bytes)});
    operations.back().operation.remote =
        first.operation.remote.cut(remote[index] * page_bytes, page_bytes);
  }
  return operations;
}

py::dict describe(const ConnectionInfo& info) {
  py::dict paths;
  py::dict shares;
  py::list encrypted;
  for (const PathInfo& path : info.paths) {
    paths[py::str(path.name)] = to_string(path.state);
    if (path.is_encrypted) encrypted.append(path.name);
    if (path.is_striping) shares[py::str(path.name)] = path.share;
  }
  return py::dict("state"_a = to_string(info.state), "local"_a = info.local.to_string(),
                  "peer"_a = info.peer.to_string(), "path"_a = info.path,
                  "reason"_a = py::bytes(info.reason).attr("decode")("utf-8", "replace"),
                  "paths"_a = paths, "shares"_a = shares, "encrypted"_a = encrypted,
                  "is_protected"_a = info.is_protected, "switch_count"_a = info.switch_count,
                  "operations"_a = info.operations, "direct_bytes"_a = info.direct_bytes,
                  "framed_bytes"_a = info.framed_bytes);
}

template <typename T, typename Yield>
void define_pending(py::module_& module, const char* name) {
  py::class_<Pending<T>>(module, name)
      .def("wait", &Pending<T>::wait)
      .def("cancel", &Pending<T>::cancel)
      .def("fd", &Pending<T>::fd)
      .def("has_succeeded", &Pending<T>::has_succeeded)
      .def("take", [](Pending<T>& pending) -> Yield { return pending.take(); });
}

void define_connection(py::module_& module) {
  py::class_<Connection>(module, "Connection")
      .def("submit",
           [](Connection& self, const Regions& regions, std::vector<HeldOperation> operations) {
             return std::make_unique<HeldBatch>(self, regions, std::move(operations));
           })
      .def("submit_pages",
           [](Connection& self, const Regions& regions, const HeldOperation& first,
              std::size_t page_bytes, const Pages& local, const Pages& remote) {
             return std::make_unique<HeldBatch>(self, regions,
                                                for_pages(first, page_bytes, local, remote));
           })
      .def("receive",
           [](Connection& self, double seconds, std::size_t bytes_max) -> std::optional<Message> {
             return unless_timed_out(
                 without_gil([&] { return self.receive(from_seconds(seconds), bytes_max); }));
           })
      .def("start_receive",
           [](Connection& self, std::size_t bytes_max) {
             return std::make_unique<Pending<Message>>(Callbacks::engine(self), [&](auto done) {
               return Callbacks::receive(self, bytes_max, false, done);
             });
           })
      .def("put_back",
           [](Connection& self, const Regions& regions, py::handle memory, std::size_t size,
              Notice notice) {
             const View view = View(memory).part(0, size);
             Regions::Use use;
             const ConstBuffer bytes = regions.find(view, use);
             without_gil([&] { return Callbacks::put_back(self, bytes, notice); }).value();
           })
      .def("start_close",
           [](Connection& self) {
             return std::make_unique<Pending<void>>(
                 Callbacks::engine(self), [&](auto done) { return Callbacks::close(self, done); });
           })
      .def("abort", [](Connection& self) { without_gil([&] { return self.abort(), true; }); })
      .def("pin",
           [](Connection& self, const std::string& path) {
             without_gil([&] { return self.pin(path); }).value();
           })
      .def("info", [](const Connection& self) {
        return describe(without_gil([&] { return self.info(); }).value());
      });
}

void define_engine(py::module_& module) {
  py::class_<Address>(module, "Address");  // NOLINT(bugprone-unused-raii): it defines the class.
  module.def("resolve", [](const std::string& text) {
    return without_gil([&] { return Address::resolve_all(text); }).value();
  });

  py::class_<Listener>(module, "Listener")
      .def("address", [](const Listener& self) { return self.address().to_string(); })
      .def("port", [](const Listener& self) { return self.address().port(); })
      .def("start_accept",
           [](Listener& self) {
             return std::make_unique<Pending<Connection>>(
                 Callbacks::engine(self), [&](auto done) { return Callbacks::accept(self, done); });
           })
      .def("close", [](Listener& self) { without_gil([&] { return self.close(), true; }); });

  py::class_<Engine>(module, "Engine")
      .def(py::init([](const std::optional<std::string>& file) {
        return without_gil([&] {
          const Config config = (file ? Config::load(*file) : Config::from_environment()).value();
          return Engine::create(Context::create(config).value()).value();
        });
      }))
      .def("listen",
           [](const Engine& self, const std::string& address) {
             return without_gil([&] { return self.listen(address); }).value();
           })
      .def("start_connect", [](const Engine& self, const std::vector<Address>& addresses) {
        return std::make_unique<Pending<Connection>>(
            self, [&](auto done) { return Callbacks::connect(self, addresses, done); });
      });

  py::class_<Regions>(module, "Regions")
      .def(py::init([](const Engine& engine) { return Regions(engine.context()); }))
      .def("add",
           [](Regions& self, py::handle memory, std::optional<std::uint8_t> rights) {
             return self.add(View(memory), rights ? std::optional(Rights{*rights}) : std::nullopt);
           })
      .def("remove", [](Regions& self, const RemoteSlice& whole) { self.remove(whole); })
      .def("clear", &Regions::clear);
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::register_local_exception_translator(raise_as_python);
  module.attr("VERSION") = DTS_VERSION;
  module.attr("RECEIVE_BYTES_DEFAULT") = Connection::kReceiveBytesDefault;
  module.def("describe_code", [](std::uint8_t code) { return to_string(Errc{code}); });
  define_values(module);
  define_operations(module);
  define_connection(module);
  define_engine(module);
  define_pending<Message, Message>(module, "PendingMessage");
  define_pending<Connection, Connection>(module, "PendingConnection");
  define_pending<void, void>(module, "PendingClose");
}

}  // namespace dts::python
