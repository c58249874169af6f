#include "runtime/package/yaml.h"

#include <yaml-cpp/yaml.h>

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace gloam {
namespace {

constexpr Index kMaxBytes = 1'000'000;
// Aliases can make a small file stand for a huge or an endless document.
constexpr Index kMaxExpandedBytes = 8'000'000;
constexpr Index kNodeBytes = 8;
constexpr int kMaxDepth = 64;

nlohmann::json scalar_of(const YAML::Node& node) {
  const std::string& text = node.Scalar();
  if (node.Tag() != "?" || text.size() > 64) return text;
  if (text == "True" || text == "False") return text == "True";
  const auto literal = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  return literal.is_number() || literal.is_boolean() ? literal : nlohmann::json(text);
}

nlohmann::json json_of(const YAML::Node& node, int depth, Index& bytes_left) {
  bytes_left -= kNodeBytes + (node.IsScalar() ? std::ssize(node.Scalar()) : 0);
  if (depth > kMaxDepth || bytes_left < 0) throw YAML::Exception(node.Mark(), "it is too large or too deeply nested");
  if (node.IsScalar()) return scalar_of(node);
  nlohmann::json result = node.IsMap()        ? nlohmann::json::object()
                          : node.IsSequence() ? nlohmann::json::array()
                                              : nlohmann::json();
  for (const auto& entry : node) {
    if (node.IsSequence()) {
      result.push_back(json_of(entry, depth + 1, bytes_left));
      continue;
    }
    bytes_left -= std::ssize(entry.first.Scalar());
    if (!result.emplace(entry.first.Scalar(), json_of(entry.second, depth + 1, bytes_left)).second)
      throw YAML::Exception(entry.first.Mark(), fmt::format("the key {:?} stands twice", entry.first.Scalar()));
  }
  return result;
}

bool is_shallow(const Document& value) {
  return std::ranges::none_of(value, [](const Document& member) { return member.is_structured(); }) &&
         value.size() <= 4;
}

void emit(const Document& value, YAML::Emitter& out) {
  if (value.is_structured()) {
    if (is_shallow(value)) out << YAML::Flow;
    out << (value.is_object() ? YAML::BeginMap : YAML::BeginSeq);
    for (const auto& [key, member] : value.items()) {
      if (value.is_object()) out << key;
      emit(member, out);
    }
    out << (value.is_object() ? YAML::EndMap : YAML::EndSeq);
  } else if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (Document::accept(text)) out << YAML::DoubleQuoted;  // "1.0" must stay a string.
    out << text;
  } else if (value.is_boolean()) {
    out << value.get<bool>();
  } else {
    out << value.dump();
  }
}

}  // namespace

Json read_yaml(const fs::path& path) {
  try {
    Index bytes_left = kMaxExpandedBytes;
    return Json::parse(json_of(YAML::Load(read_file(path, kMaxBytes)), 0, bytes_left).dump(), path.string());
  } catch (const YAML::Exception& error) {
    fail("{} is not valid YAML, at line {}: {}", path.string(), error.mark.line + 1, error.msg);
  } catch (const nlohmann::json::type_error&) {
    fail("{} is not UTF-8; save it as UTF-8", path.string());
  }
}

std::string to_yaml(const Document& document) {
  YAML::Emitter out;
  emit(document, out);
  return std::string(out.c_str()) + "\n";
}

}  // namespace gloam
