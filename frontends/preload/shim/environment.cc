#include "frontends/preload/shim/environment.h"

#include <sys/mman.h>
#include <unistd.h>

#include <charconv>
#include <cstring>
#include <functional>

namespace dts::preload::environment {
namespace {

using Number = std::array<char, 8>;  // In hexadecimal digits.

// The variable's value.
struct Text {
  control::Contact contact;
  Number user;
  Number settings;
  Number checked_filters;
};

Text* current = nullptr;  // Inside the environment, so that a change reaches programs exec'd later.

Number to_digits(std::uint32_t value) {
  Number digits{};
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit, value /= 16) {
    *digit = "0123456789abcdef"[value % 16];
  }
  return digits;
}

std::uint32_t from_digits(const Number& digits) {
  std::uint32_t value = 0;
  std::from_chars(digits.begin(), digits.end(), value, 16);
  return value;
}

std::string_view find(std::string_view name) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (const auto value = value_of(*entry, name)) return *value;
  }
  return {};
}

Number digest_of_settings() {
  std::size_t digest = 0;
  for (const char* name : {"DTS_CONFIG", "DTS_RUN_DIR", "DTS_LOG", "DTS_PRELOAD_WAIT"}) {
    digest = 31 * digest + std::hash<std::string_view>()(find(name));
  }
  return to_digits(static_cast<std::uint32_t>(digest));
}

}  // namespace

std::optional<std::string_view> value_of(std::string_view entry, std::string_view name) {
  if (!entry.starts_with(name)) return std::nullopt;
  entry.remove_prefix(name.size());
  if (!entry.starts_with('=')) return std::nullopt;
  entry.remove_prefix(1);
  return entry;
}

std::optional<Helper> inherited_helper() {
  const std::string_view value = find(control::kHelperVariable);
  if (value.size() != sizeof(Text)) return std::nullopt;
  Text text{};
  std::memcpy(&text, value.data(), sizeof text);
  if (text.settings != digest_of_settings()) return std::nullopt;
  return Helper{text.contact, from_digits(text.user), from_digits(text.checked_filters)};
}

// The entry is a copy in the shim's own memory, since a program may overwrite the original with its
// process title.
void publish(const Helper& helper) {
  static struct {
    std::array<char, control::kHelperVariable.size() + 1> name;
    Text text;
    char terminator;
  } own;
  *std::ranges::copy(control::kHelperVariable, own.name.begin()).out = '=';
  own.text = {helper.contact, to_digits(helper.user), digest_of_settings(),
              to_digits(helper.checked_filters)};
  current = &own.text;
  char* const entry = reinterpret_cast<char*>(&own);

  std::size_t count = 0;
  for (; environ != nullptr && environ[count] != nullptr; ++count) {
    if (value_of(environ[count], control::kHelperVariable)) {
      environ[count] = entry;
      return;
    }
  }
  void* memory = mmap(nullptr, (count + 2) * sizeof(char*), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  *std::copy_n(environ, count, static_cast<char**>(memory)) = entry;
  environ = static_cast<char**>(memory);
}

void add_checked_filter() {
  if (current == nullptr) return;
  current->checked_filters = to_digits(from_digits(current->checked_filters) + 1);
}

}  // namespace dts::preload::environment
