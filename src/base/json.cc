#include "base/json.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "base/error.h"
#include "base/json_shape.h"

namespace gloam {
namespace {

constexpr Index kMaxBytes = 100'000'000;
constexpr std::size_t kNamedKeyBytes = 200;  // Everything under a key holds a copy of it, for errors.

}  // namespace

struct Json::Document {
  nlohmann::json root;
  std::string source;
};

Json::Json(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string path)
    : document_(std::move(document)), value_(value), path_(std::move(path)) {}

Json Json::parse(std::string_view text, std::string source) {
  if (const std::string fault = fault_in_json(text); !fault.empty())
    fail("{} {}; repair it or download it again", source, fault);
  return of(nlohmann::json::parse(text), std::move(source));
}

Json Json::of(nlohmann::json value, std::string source) {
  const auto document = std::make_shared<Document>(std::move(value), std::move(source));
  return {document, &document->root, ""};
}

Json Json::read(const fs::path& path) { return parse(read_file(path, kMaxBytes), path.string()); }

Json Json::read_if_present(const fs::path& path) {
  return fs::exists(path) ? read(path) : parse("null", path.string());
}

Json::operator bool() const { return value_ != nullptr && !value_->is_null(); }
bool Json::is_string() const { return *this && value_->is_string(); }
bool Json::is_boolean() const { return *this && value_->is_boolean(); }
bool Json::is_array() const { return *this && value_->is_array(); }

Json Json::member(std::string_view key, const nlohmann::json* value) const {
  return {document_, value, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key.substr(0, kNamedKeyBytes))};
}

Json Json::operator[](std::string_view key) const {
  if (!*this) return member(key, nullptr);
  expect(value_->is_object(), "an object");
  const auto found = value_->find(key);
  return member(key, found == value_->end() ? nullptr : &*found);
}

Index Json::integer(Index least, Index most) const {
  const auto is_whole = [](double number) { return std::abs(number) < 1e15 && number == std::trunc(number); };
  const bool whole = *this && (value_->is_number_integer() || (value_->is_number() && is_whole(value_->get<double>())));
  if (!whole || value_->get<Index>() < least || value_->get<Index>() > most) {
    expect(false, fmt::format("a whole number from {} to {}", least, most));
  }
  return value_->get<Index>();
}

double Json::number() const {
  expect(*this && value_->is_number(), "a number");
  return value_->get<double>();
}

bool Json::boolean() const {
  expect(is_boolean(), "true or false");
  return value_->get<bool>();
}

std::string Json::string() const {
  expect(is_string(), "a string");
  return value_->get<std::string>();
}

std::vector<Json> Json::items() const {
  std::vector<Json> result;
  if (!*this) return result;
  expect(is_array(), "a list");
  result.reserve(value_->size());
  for (const nlohmann::json& item : *value_)
    result.push_back({document_, &item, fmt::format("{}[{}]", path_, result.size())});
  return result;
}

void Json::for_each_member(const std::function<void(const std::string&, const Json&)>& visit) const {
  if (!*this) return;
  expect(value_->is_object(), "an object");
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) visit(key, member(key, &value));
}

void Json::reject(std::string_view problem) const {
  const std::string source = document_ ? document_->source : "JSON";
  throw JsonError(
      fmt::format("{}{}{} {}", source, source.empty() ? "" : ": ", path_.empty() ? "the content" : path_, problem),
      path_);
}

void Json::expect(bool holds, std::string_view kind) const {
  if (holds) return;
  if (!*this) reject(fmt::format("is missing; it should be {}", kind));
  const std::string found = value_->is_structured()
                                ? fmt::format("an {}", value_->type_name())
                                : value_->dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  reject(fmt::format("should be {}, but is {:.60}", kind, found));
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace gloam
