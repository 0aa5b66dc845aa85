#include "dts/config/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <optional>
#include <sstream>

#include "base/text.h"
#include "base/units.h"

namespace dts::config {

struct Yaml::Node {
  enum class Kind { kBlank, kText, kList, kMapping };
  struct Child {
    std::string key;  // Empty in a list.
    int line = 0;
    std::shared_ptr<const Node> node;
  };

  Kind kind = Kind::kBlank;
  std::string text;
  std::vector<Child> children;
  std::size_t expanded_nodes = 1;
};

namespace {

using Node = Yaml::Node;
using Kind = Node::Kind;

constexpr std::size_t kKeyBytesMax = 128;

Error error_in(std::string_view origin, int line, std::string_view place, std::string_view cause) {
  std::string message = std::string(origin) + ':' + std::to_string(line) + ": ";
  if (!place.empty()) message.append(place).append(": ");
  return {Errc::kConfig, message.append(cause)};
}

// Builds the tree from parser events, since yaml-cpp's own tree hides duplicate keys and lets an
// alias contain itself. It stops the parser in the parser's way, by throwing.
class Builder final : public YAML::EventHandler {
 public:
  std::shared_ptr<const Node> root() const { return root_; }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add(mark, anchor, std::make_shared<Node>());
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    check_tag(mark, tag);
    add(mark, anchor, std::make_shared<Node>(Node{.kind = Kind::kText, .text = value}));
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) refuse(mark, "an alias inside its own anchor");
    add(mark, YAML::NullAnchor, found->second);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(mark, tag, anchor, Kind::kList);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(mark, tag, anchor, Kind::kMapping);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    YAML::Mark mark;
    YAML::anchor_t anchor;
    std::shared_ptr<Node> node;
    std::optional<Node::Child> awaiting_value;
    std::map<std::string, int> key_lines;
    std::shared_ptr<const Node> merged;  // The value of "<<".
  };

  [[noreturn]] static void refuse(const YAML::Mark& mark, const std::string& cause) {
    throw YAML::Exception(mark, cause);
  }

  static void check_tag(const YAML::Mark& mark, const std::string& tag) {
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,2002:")) {
      refuse(mark, "the tag " + quote(tag) + " is not supported");
    }
  }

  void open(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor, Kind kind) {
    check_tag(mark, tag);
    if (open_.size() == kYamlDepthMax) {
      refuse(mark, "nested more than " + std::to_string(kYamlDepthMax) + " deep");
    }
    open_.push_back({mark, anchor, std::make_shared<Node>(Node{.kind = kind})});
  }

  void close() {
    Open done = std::move(open_.back());
    open_.pop_back();
    if (done.merged && done.merged->kind == Kind::kList) {
      for (const Node::Child& source : done.merged->children) merge(*source.node, done);
    } else if (done.merged) {
      merge(*done.merged, done);
    }
    add(done.mark, done.anchor, done.node);
  }

  static void merge(const Node& source, Open& into) {
    if (source.kind != Kind::kMapping) refuse(into.mark, "<<: only a mapping can be merged");
    for (const Node::Child& field : source.children) {
      if (into.key_lines.emplace(field.key, field.line).second)
        into.node->children.push_back(field);
    }
  }

  void add(const YAML::Mark& mark, YAML::anchor_t anchor, const std::shared_ptr<const Node>& node) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    if (open_.empty()) {
      if (node->kind == Kind::kBlank) return;
      if (root_->kind != Kind::kBlank) refuse(mark, "a second document; a file may have only one");
      root_ = node;
      return;
    }
    Open& parent = open_.back();
    parent.node->expanded_nodes += node->expanded_nodes;
    if (parent.node->expanded_nodes > kYamlNodesMax) {
      refuse(mark, "more than " + std::to_string(kYamlNodesMax) + " values, with aliases expanded");
    }
    if (parent.node->kind == Kind::kList) {
      parent.node->children.push_back({"", mark.line + 1, node});
    } else if (!parent.awaiting_value) {
      add_key(mark, *node, parent);
    } else {
      Node::Child& field = *parent.awaiting_value;
      (field.key == "<<" ? parent.merged : field.node) = node;
      if (field.node) parent.node->children.push_back(std::move(field));
      parent.awaiting_value.reset();
    }
  }

  static void add_key(const YAML::Mark& mark, const Node& node, Open& mapping) {
    if (node.kind != Kind::kText || node.text.size() > kKeyBytesMax) {
      refuse(mark, "a key must be a short word");
    }
    const std::string key = lower_case(trim(node.text));
    const auto [earlier, fresh] = mapping.key_lines.emplace(key, mark.line + 1);
    if (!fresh) {
      refuse(mark, excerpt(key) + ": duplicate key, first set on line " +
                       std::to_string(earlier->second));
    }
    mapping.awaiting_value = {key, mark.line + 1, nullptr};
  }

  std::shared_ptr<const Node> root_ = std::make_shared<Node>();
  std::vector<Open> open_;
  std::map<YAML::anchor_t, std::shared_ptr<const Node>> anchors_;
};

// yaml-cpp reads a lone CR as no line break, and lets a quoted value run unclosed to the end of the
// file if a line break is last. UTF-16, which it decodes by itself, is left alone.
std::string prepare(std::string_view text) {
  std::string prepared(text);
  if (text.find('\0') != std::string_view::npos) return prepared;
  for (std::size_t i = 0; i < prepared.size(); ++i) {
    if (prepared[i] == '\r' && prepared[i + 1] != '\n') prepared[i] = '\n';
  }
  return prepared + "\n#";
}

// yaml-cpp's own words, such as "illegal map value", name no cause without the line beside them.
Error syntax_error(std::string_view text, std::string_view origin, const YAML::Exception& problem) {
  const auto line_of = [&](std::size_t offset) {
    return static_cast<int>(std::ranges::count(text.substr(0, offset), '\n')) + 1;
  };
  if (problem.msg == YAML::ErrorMsg::EOF_IN_SCALAR) {
    return error_in(origin, line_of(text.find_last_of("\"'")), "",
                    "a quotation mark is never closed");
  }
  if (const std::size_t space = text.find(":\u00a0"); space != std::string_view::npos) {
    return error_in(origin, line_of(space), "", "a no-break space follows the colon");
  }
  const int skipped = std::max(problem.mark.line, 0);
  for (int i = 0; i < skipped; ++i) text.remove_prefix(text.find('\n') + 1);
  const std::string_view line = trim(text.substr(0, text.find('\n')));
  std::string cause = "bad YAML: " + problem.msg;
  if (line != "#") cause += " in " + quote(line);
  return error_in(origin, skipped + 1, "", cause);
}

// yaml-cpp takes some tab indentation as the end of a block, and blames the rest on other things.
Result<> check_indentation(std::string_view text, std::string_view origin) {
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const std::string_view words = trim(line);
    if (!words.empty() && words[0] != '#' && line.find('\t') < line.find_first_not_of(" \t")) {
      return error_in(origin, number, excerpt(words.substr(0, words.find(':'))),
                      "indented with a tab; YAML needs spaces");
    }
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return {};
}

}  // namespace

Result<Yaml> Yaml::parse(std::string_view text, std::string_view origin) {
  if (text.size() > kYamlBytesMax) {
    return Error{Errc::kConfig,
                 std::string(origin) + ": larger than " + format_size(kYamlBytesMax)};
  }
  const std::string prepared = prepare(text);
  if (auto checked = check_indentation(prepared, origin); !checked) return checked.error();
  Builder builder;
  try {
    std::istringstream stream(prepared);
    YAML::Parser parser(stream);
    // On a stray comma yaml-cpp yields blank documents for ever.
    constexpr int kDocumentsMax = 8;
    for (int count = 0; parser.HandleNextDocument(builder); ++count) {
      if (count == kDocumentsMax) return error_in(origin, 1, "", "not a single YAML document");
    }
  } catch (const YAML::ParserException& problem) {
    return syntax_error(prepared, origin, problem);
  } catch (const YAML::Exception& problem) {
    return error_in(origin, std::max(problem.mark.line, 0) + 1, "", problem.msg);
  }
  Yaml root;
  root.node_ = builder.root();
  root.origin_ = origin;
  return root;
}

Result<Yaml> Yaml::load(const std::string& file) {
  const auto unreadable = [&] {
    Error error = error_from_errno(file, errno);
    if (error.code != Errc::kExhausted) error.code = Errc::kConfig;
    return error;
  };
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> stream(std::fopen(file.c_str(), "re"));
  if (!stream) return unreadable();
  std::string text(kYamlBytesMax + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), stream.get()));
  if (std::ferror(stream.get()) != 0) return unreadable();
  Result<Yaml> root = parse(text, file);
  if (root) root->directory_ = file.substr(0, file.rfind('/') + 1);
  return root;
}

std::vector<Yaml> Yaml::children() const {
  std::vector<Yaml> all;
  for (const Node::Child& child : node_->children) {
    Yaml value = *this;
    value.node_ = child.node;
    value.key_ = child.key;
    value.line_ = child.line;
    if (node_->kind == Kind::kList) {
      value.place_ += '[' + std::to_string(all.size()) + ']';
    } else {
      value.place_.append(place_.empty() ? "" : ".").append(excerpt(child.key));
    }
    all.push_back(std::move(value));
  }
  return all;
}

Result<std::vector<Yaml>> Yaml::fields(std::span<const std::string_view> known_keys) const {
  if (node_->kind != Kind::kMapping && node_->kind != Kind::kBlank) {
    return mismatch("\"key: value\" pairs, with a space after each colon");
  }
  std::vector<Yaml> all = children();
  for (const Yaml& field : all) {
    if (std::ranges::find(known_keys, field.key_) == known_keys.end()) {
      return field.error("unknown key; " + suggest(field.key_, known_keys));
    }
  }
  return all;
}

Result<std::vector<Yaml>> Yaml::items() const {
  if (node_->kind != Kind::kList && node_->kind != Kind::kBlank) {
    return mismatch("a list, with \"- \" before each item");
  }
  return children();
}

Result<std::string> Yaml::text() const {
  if (node_->kind == Kind::kBlank) return error("has no value; give one or remove the key");
  if (node_->kind != Kind::kText) return mismatch("a single value");
  return node_->text;
}

Result<std::string> Yaml::as_file() const {
  Result<std::string> name = text();
  if (!name || name->empty() || name->starts_with('/')) return name;
  if (name->starts_with("~/")) return error("\"~\" is not expanded; write the whole path");
  return directory_ + *name;
}

Result<std::size_t> Yaml::keyword(std::span<const std::string_view> words) const {
  const auto word = text();
  if (!word) return word.error();
  const auto found = std::ranges::find(words, lower_case(trim(*word)));
  if (found == words.end()) return error(quote(*word) + " is unknown; " + suggest(*word, words));
  return static_cast<std::size_t>(found - words.begin());
}

Error Yaml::error(std::string_view cause) const { return error_in(origin_, line_, place_, cause); }

Error Yaml::error_at(std::string_view place, std::string_view cause) const {
  for (const Yaml& child : children()) {
    if (place.starts_with(child.place_) &&
        std::min(place.size(), place.find_first_of(".[", child.place_.size())) ==
            child.place_.size()) {
      return child.error_at(place, cause);
    }
  }
  return error_in(origin_, line_, place, cause);
}

Error Yaml::mismatch(std::string_view expected) const {
  const std::string found = node_->kind == Kind::kText   ? quote(node_->text)
                            : node_->kind == Kind::kList ? "a list"
                                                         : "a mapping";
  return error("expected " + std::string(expected) + ", but found " + found);
}

std::string yaml_string(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) quoted.append(letter == '\'' ? 2 : 1, letter);
  return quoted + '\'';
}

}  // namespace dts::config
