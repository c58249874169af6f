// A JSON document that is built once and then only read. All of it lies in one arena, since a tokenizer has a million
// values, and allocating and freeing each of them would take most of a model's start.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace gloam {

struct JsonNode {
  struct Array {
    std::span<const JsonNode> items;
  };
  struct Object {
    std::span<const JsonNode> members;  // In the order of their keys. Of those with one key, only the last is kept.
  };

  std::string_view key;  // Empty outside an object.
  std::variant<std::nullptr_t, bool, std::int64_t, std::uint64_t, double, std::string_view, Array, Object> value;
};

class JsonTree {
 public:
  // The text must have passed fault_in_json().
  explicit JsonTree(std::string_view text);
  explicit JsonTree(const nlohmann::json& value);

  const JsonNode& root() const { return root_; }

  // Such as "messages[2].role". It searches the whole tree, so it is for errors.
  std::string path_to(const JsonNode& node) const;

 private:
  std::pmr::monotonic_buffer_resource arena_;
  JsonNode root_;
};

// The path of an object's member.
std::string member_path(std::string_view object_path, std::string_view key);

}  // namespace gloam
