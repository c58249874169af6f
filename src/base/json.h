// A read-only place in a JSON document. Every error names the file and the key.
#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/types.h"

namespace gloam {

inline constexpr TokenId kMaxTokenId = 1 << 22;

struct JsonNode;

class JsonError : public Error {
 public:
  JsonError(const std::string& message, std::string key) : Error(message), key(std::move(key)) {}

  std::string key;  // Such as "messages[2].role".
};

class Json {
 public:
  // An absent value.
  Json() = default;

  // `source` names the text in errors.
  static Json parse(std::string_view text, std::string source);
  static Json of(const nlohmann::json& value, std::string source);
  static Json read(const fs::path& path);
  static Json read_if_present(const fs::path& path);

  // False for a missing key and for null.
  explicit operator bool() const;
  bool is_string() const;
  bool is_array() const;
  bool is_boolean() const;

  // A member. Any member of an absent value is absent.
  Json operator[](std::string_view key) const;
  // This value if it is present, else the other.
  Json otherwise(const Json& other) const { return *this || !other ? *this : other; }

  Index integer(Index least, Index most) const;
  double number() const;
  bool boolean() const;
  std::string string() const;

  // A model dimension: positive, and small enough that the product of two cannot overflow.
  Index size() const { return integer(1, Index{1} << 24); }
  TokenId token() const { return static_cast<TokenId>(integer(0, kMaxTokenId)); }

  Index size_or(Index fallback) const { return *this ? size() : fallback; }
  double number_or(double fallback) const { return *this ? number() : fallback; }
  bool boolean_or(bool fallback) const { return *this ? boolean() : fallback; }
  std::string string_or(std::string_view fallback) const { return *this ? string() : std::string(fallback); }

  // An array's items, or an object's members. An absent value has none.
  std::vector<Json> items() const;
  // The same, but a value that is not an array is its own one item.
  std::vector<Json> one_or_many() const { return is_array() || !*this ? items() : std::vector{*this}; }
  void for_each_member(const std::function<void(const std::string& key, const Json& value)>& visit) const;

  // Throws "<source>: <key> <problem>".
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  struct Document;

  explicit Json(const std::shared_ptr<const Document>& document);
  Json at(const JsonNode& node) const;
  const JsonNode* node() const { return absent_keys_.empty() ? nearest_ : nullptr; }
  std::span<const JsonNode> members() const;
  [[noreturn]] void reject_kind(std::string_view wanted) const;

  std::shared_ptr<const Document> document_;
  const JsonNode* nearest_ = nullptr;     // This value, or the last one on the way to it that the document has.
  std::vector<std::string> absent_keys_;  // The rest of that way.
};

// The text as a JSON string, with its quotes. Bytes that are not UTF-8, as a file's name may have, become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace gloam
