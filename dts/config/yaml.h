// A strict YAML reader: a bounded tree that knows its lines, and errors that name them.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dts/error.h"

namespace dts::config {

inline constexpr std::size_t kYamlBytesMax = std::size_t{1} << 20;
inline constexpr std::size_t kYamlNodesMax = 100'000;  // With every alias expanded.
inline constexpr std::size_t kYamlDepthMax = 32;

// One value of a YAML document, with the file, line and key that an error about it should name.
// Copies share the parsed tree, which never changes, so any thread may read them.
class Yaml {
 public:
  struct Node;

  // Refuses bad syntax, tab indentation, duplicate keys and a second document. Resolves aliases
  // and merge keys. `origin` stands for the file's name.
  static Result<Yaml> parse(std::string_view text, std::string_view origin);
  static Result<Yaml> load(const std::string& file);

  // In lower case, for a field of a mapping.
  const std::string& key() const { return key_; }
  // The full path from the root, such as "paths[1].name".
  const std::string& place() const { return place_; }

  // Each fails on another kind of value. A blank is an empty mapping or list, but not a text.
  Result<std::vector<Yaml>> fields(std::span<const std::string_view> known_keys) const;
  Result<std::vector<Yaml>> items() const;
  Result<std::string> text() const;
  // A file name. In a loaded file, a relative one is relative to that file.
  Result<std::string> as_file() const;
  // The index of the text in `words`, which are in lower case.
  Result<std::size_t> keyword(std::span<const std::string_view> words) const;

  // The text as `parser` reads it, with the place added to its error.
  template <typename T>
  Result<T> as(Result<T> (*parser)(std::string_view)) const {
    const auto word = text();
    if (!word) return word.error();
    Result<T> value = parser(*word);
    if (!value) return error(value.error().message);
    return value;
  }

  // "file:line: place: cause".
  Error error(std::string_view cause) const;
  // The same for the value at `place` below this one, or for the nearest that the file has.
  Error error_at(std::string_view place, std::string_view cause) const;

 private:
  Yaml() = default;
  std::vector<Yaml> children() const;
  Error mismatch(std::string_view expected) const;

  std::shared_ptr<const Node> node_;
  std::string origin_;
  std::string directory_;  // Of a loaded file, with its final slash.
  std::string key_;
  std::string place_;
  int line_ = 1;
};

// `text` as a quoted YAML string.
std::string yaml_string(std::string_view text);

}  // namespace dts::config
