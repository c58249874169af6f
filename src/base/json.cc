#include "base/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/json_shape.h"
#include "base/json_tree.h"

namespace gloam {
namespace {

constexpr Index kMaxBytes = 100'000'000;

// Null if the node is absent or of another kind.
template <class Kind>
const Kind* as(const JsonNode* node) {
  return node != nullptr ? std::get_if<Kind>(&node->value) : nullptr;
}

std::string describe(const JsonNode& node) {
  const auto spell = []<class Kind>(const Kind& value) -> std::string {
    if constexpr (std::is_same_v<Kind, JsonNode::Array>) {
      return "an array";
    } else if constexpr (std::is_same_v<Kind, JsonNode::Object>) {
      return "an object";
    } else {
      return nlohmann::json(value).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
    }
  };
  return std::visit(spell, node.value);
}

}  // namespace

struct Json::Document {
  template <class Content>
  Document(const Content& content, std::string source) : tree(content), source(std::move(source)) {}

  JsonTree tree;
  std::string source;
};

Json::Json(const std::shared_ptr<const Document>& document) : document_(document), nearest_(&document->tree.root()) {}

Json Json::at(const JsonNode& node) const {
  Json place;
  place.document_ = document_;
  place.nearest_ = &node;
  return place;
}

Json Json::parse(std::string_view text, std::string source) {
  if (const std::string fault = fault_in_json(text); !fault.empty())
    fail("{} {}; repair it or download it again", source, fault);
  return Json(std::make_shared<Document>(text, std::move(source)));
}

Json Json::of(const nlohmann::json& value, std::string source) {
  return Json(std::make_shared<Document>(value, std::move(source)));
}

Json Json::read(const fs::path& path) { return parse(read_file(path, kMaxBytes), path.string()); }

Json Json::read_if_present(const fs::path& path) {
  return fs::exists(path) ? read(path) : parse("null", path.string());
}

Json::operator bool() const { return node() != nullptr && as<std::nullptr_t>(node()) == nullptr; }
bool Json::is_string() const { return as<std::string_view>(node()) != nullptr; }
bool Json::is_boolean() const { return as<bool>(node()) != nullptr; }
bool Json::is_array() const { return as<JsonNode::Array>(node()) != nullptr; }

std::span<const JsonNode> Json::members() const {
  if (!*this) return {};
  const auto* object = as<JsonNode::Object>(node());
  if (object == nullptr) reject_kind("an object");
  return object->members;
}

Json Json::operator[](std::string_view key) const {
  const std::span<const JsonNode> all = members();
  const auto found = std::ranges::lower_bound(all, key, {}, &JsonNode::key);
  if (found != all.end() && found->key == key) return at(*found);
  Json absent = *this;
  absent.absent_keys_.emplace_back(key);
  return absent;
}

Index Json::integer(Index least, Index most) const {
  std::optional<Index> whole;
  if (const auto* value = as<std::int64_t>(node())) whole = *value;
  if (const auto* value = as<std::uint64_t>(node())) {
    // Where all 64 bits count, as in a seed, they may be written without a sign.
    if (std::in_range<Index>(*value) || least == std::numeric_limits<Index>::min()) whole = static_cast<Index>(*value);
  }
  if (const auto* value = as<double>(node());
      value != nullptr && std::abs(*value) < 1e15 && *value == std::trunc(*value))
    whole = static_cast<Index>(*value);
  if (!whole || *whole < least || *whole > most) reject_kind(fmt::format("a whole number from {} to {}", least, most));
  return *whole;
}

double Json::number() const {
  if (const auto* value = as<double>(node())) return *value;
  if (const auto* value = as<std::int64_t>(node())) return static_cast<double>(*value);
  if (const auto* value = as<std::uint64_t>(node())) return static_cast<double>(*value);
  reject_kind("a number");
}

bool Json::boolean() const {
  if (const auto* value = as<bool>(node())) return *value;
  reject_kind("true or false");
}

std::string Json::string() const {
  if (const auto* value = as<std::string_view>(node())) return std::string(*value);
  reject_kind("a string");
}

std::vector<Json> Json::items() const {
  std::vector<Json> result;
  if (!*this) return result;
  const auto* array = as<JsonNode::Array>(node());
  if (array == nullptr) reject_kind("a list");
  result.reserve(array->items.size());
  for (const JsonNode& item : array->items) result.push_back(at(item));
  return result;
}

void Json::for_each_member(const std::function<void(const std::string&, const Json&)>& visit) const {
  for (const JsonNode& member : members()) visit(std::string(member.key), at(member));
}

void Json::reject(std::string_view problem) const {
  const std::string source = document_ ? document_->source : "JSON";
  std::string path = document_ ? document_->tree.path_to(*nearest_) : "";
  for (const std::string& key : absent_keys_) path = member_path(path, key);
  throw JsonError(
      fmt::format("{}{}{} {}", source, source.empty() ? "" : ": ", path.empty() ? "the content" : path, problem), path);
}

void Json::reject_kind(std::string_view wanted) const {
  if (!*this) reject(fmt::format("is missing; it should be {}", wanted));
  reject(fmt::format("should be {}, but is {:.60}", wanted, describe(*nearest_)));
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace gloam
