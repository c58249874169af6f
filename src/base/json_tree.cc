#include "base/json_tree.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace gloam {
namespace {

using nlohmann::json;
using Arena = std::pmr::polymorphic_allocator<>;

constexpr std::size_t kNamedKeyBytes = 200;

std::string_view keep(std::string_view text, Arena arena) {
  char* kept = arena.allocate_object<char>(text.size());
  return {kept, text.copy(kept, text.size())};
}

JsonNode copy_of(const json& value, Arena arena) {
  if (value.is_string()) return {.value = keep(value.get_ref<const std::string&>(), arena)};
  if (value.is_boolean()) return {.value = value.get<bool>()};
  if (value.is_number_float()) return {.value = value.get<double>()};
  if (value.is_number_unsigned()) return {.value = value.get<std::uint64_t>()};
  if (value.is_number()) return {.value = value.get<std::int64_t>()};
  if (!value.is_structured()) return {};
  const std::span children(arena.allocate_object<JsonNode>(value.size()), value.size());
  auto source = value.begin();
  for (JsonNode& child : children) {
    std::construct_at(&child, copy_of(*source, arena));
    if (value.is_object()) child.key = keep(source.key(), arena);
    ++source;
  }
  return value.is_object() ? JsonNode{.value = JsonNode::Object{children}}
                           : JsonNode{.value = JsonNode::Array{children}};
}

// Values wait on a stack until their array or object ends, and then move to the arena side by side.
class Builder final : public nlohmann::json_sax<json> {
 public:
  explicit Builder(Arena arena) : arena_(arena) {}

  const JsonNode& root() const { return stack_.front(); }

  bool null() override { return push(nullptr); }
  bool boolean(bool value) override { return push(value); }
  bool number_integer(number_integer_t value) override { return push(value); }
  bool number_unsigned(number_unsigned_t value) override { return push(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return push(value); }
  bool string(string_t& value) override { return push(keep(value, arena_)); }
  bool binary(binary_t& /*value*/) override { return null(); }
  bool key(string_t& key) override { return key_ = keep(key, arena_), true; }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool end_array() override { return close<JsonNode::Array>(inside()); }
  bool end_object() override {
    const std::span<JsonNode> members = inside();
    std::ranges::stable_sort(members, {}, &JsonNode::key);
    const auto repeated = std::ranges::unique(members.rbegin(), members.rend(), {}, &JsonNode::key);
    return close<JsonNode::Object>(members.subspan(repeated.size()));
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const json::exception& /*error*/) override {
    return false;
  }

 private:
  template <class Value>
  bool push(Value value) {
    stack_.push_back({std::exchange(key_, {}), value});
    return true;
  }

  bool open() {
    null();  // Holds its place and its key.
    starts_.push_back(stack_.size());
    return true;
  }

  std::span<JsonNode> inside() { return std::span(stack_).subspan(starts_.back()); }

  template <class Container>
  bool close(std::span<const JsonNode> children) {
    auto* kept = arena_.allocate_object<JsonNode>(children.size());
    std::uninitialized_copy(children.begin(), children.end(), kept);
    stack_.resize(starts_.back());
    starts_.pop_back();
    stack_.back().value = Container{{kept, children.size()}};
    return true;
  }

  Arena arena_;
  std::vector<JsonNode> stack_;
  std::vector<std::size_t> starts_;  // Where the children of each open array or object start on the stack.
  std::string_view key_;             // Of the next value.
};

// The nodes on the way down from `from` to `sought`, which comes first. Empty if it is not there.
std::vector<const JsonNode*> way_to(const JsonNode& from, const JsonNode& sought) {
  if (&from == &sought) return {&from};
  std::span<const JsonNode> children;
  if (const auto* array = std::get_if<JsonNode::Array>(&from.value)) children = array->items;
  if (const auto* object = std::get_if<JsonNode::Object>(&from.value)) children = object->members;
  for (const JsonNode& child : children) {
    if (std::vector<const JsonNode*> way = way_to(child, sought); !way.empty()) return way.push_back(&from), way;
  }
  return {};
}

}  // namespace

JsonTree::JsonTree(std::string_view text) {
  Builder builder(&arena_);
  json::sax_parse(text, &builder);
  root_ = builder.root();
}

JsonTree::JsonTree(const json& value) : root_(copy_of(value, &arena_)) {}

std::string JsonTree::path_to(const JsonNode& node) const {
  std::string path;
  for (std::vector<const JsonNode*> way = way_to(root_, node); way.size() > 1; way.pop_back()) {
    const JsonNode* child = way[way.size() - 2];
    const auto* array = std::get_if<JsonNode::Array>(&way.back()->value);
    path = array != nullptr ? fmt::format("{}[{}]", path, child - array->items.data()) : member_path(path, child->key);
  }
  return path;
}

std::string member_path(std::string_view object_path, std::string_view key) {
  return fmt::format("{}{}{}", object_path, object_path.empty() ? "" : ".", key.substr(0, kNamedKeyBytes));
}

}  // namespace gloam
