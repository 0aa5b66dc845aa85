// The bytes of a Python object.
#pragma once

#include "dts/operation.h"
#include "frontends/python/native/calls.h"

namespace dts::python {

// While a copy of it lives, so does the object, and its bytes stay where they are. Making and
// destroying it need the GIL.
class View {
 public:
  View() = default;
  // Takes a contiguous buffer or DLPack tensor in host memory, and throws for any other object.
  explicit View(py::handle object);

  ConstBuffer bytes() const { return bytes_; }
  bool is_writable() const { return is_writable_; }
  void require_writable() const {
    if (!is_writable_) refuse("the destination is read-only");
  }
  // Throws unless that lies within it.
  View part(std::size_t offset, std::size_t size) const;

 private:
  void take_buffer(py::handle object);
  void take_tensor(py::handle object);

  std::shared_ptr<void> owner_;
  ConstBuffer bytes_;
  bool is_writable_ = false;
};

}  // namespace dts::python
