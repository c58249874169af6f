#include "text/tools.h"

#include <set>

#include "base/error.h"
#include "base/json.h"

namespace gloam {
namespace {

constexpr int kMaxDepth = 64;
constexpr int kMaxKeys = 1000;
constexpr int kMaxSchemaSteps = 1000;

// Stops at a depth that could not be written out again, and at an object whose ordered keys would take long to insert.
class ShapeCheck : public nlohmann::json_sax<ToolJson> {
 public:
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool key(string_t& /*key*/) override {
    if (++keys_.back() > kMaxKeys) fault = fmt::format("is JSON with more than {} keys in an object", kMaxKeys);
    return fault.empty();
  }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const ToolJson::exception& error) override {
    fault = fmt::format("is not valid UTF-8 JSON ({})", reason_for(error));
    return false;
  }

  std::string fault;

 private:
  bool enter() {
    keys_.push_back(0);
    if (keys_.size() > kMaxDepth) fault = fmt::format("is JSON more than {} levels deep", kMaxDepth);
    return fault.empty();
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::vector<int> keys_;  // Of each open level.
};

const ToolJson& member(const ToolJson& object, const std::string& key) {
  static const ToolJson kAbsent;
  return object.is_object() && object.contains(key) ? object[key] : kAbsent;
}

std::string type_of(const ToolJson& value) { return value.type_name(); }

// The JSON types that a schema allows. None if it does not say.
void collect_types(const ToolJson& schema, const ToolJson& root, int& steps_left, std::set<std::string>& types) {
  if (--steps_left < 0) return;
  for (const ToolJson& type : member(schema, "type")) {
    if (type.is_string()) types.insert(type == "integer" ? "number" : type.get<std::string>());
  }
  for (const ToolJson& choice : member(schema, "enum")) types.insert(type_of(choice));
  if (schema.contains("const")) types.insert(type_of(schema["const"]));
  for (const char* key : {"anyOf", "oneOf", "allOf"}) {
    for (const ToolJson& part : member(schema, key)) collect_types(part, root, steps_left, types);
  }
  if (const ToolJson& reference = member(schema, "$ref"); reference.is_string()) {
    const auto& path = reference.get_ref<const std::string&>();
    const ToolJson& definitions = member(root, path.starts_with("#/$defs/") ? "$defs" : "definitions");
    collect_types(member(definitions, path.substr(path.rfind('/') + 1)), root, steps_left, types);
  }
}

}  // namespace

std::string fault_in_json(std::string_view text) {
  ShapeCheck check;
  ToolJson::sax_parse(text, &check);
  return check.fault;
}

ToolJson parse_tool_json(std::string_view text, std::string_view what) {
  if (const std::string fault = fault_in_json(text); !fault.empty()) fail("{} {}", what, fault);
  return ToolJson::parse(text);
}

ToolJson parse_tools(std::string_view text) {
  ToolJson tools = text.empty() ? ToolJson::array() : parse_tool_json(text, "the tools");
  const auto has_name = [](const ToolJson& tool) { return member(function_of(tool), "name").is_string(); };
  if (!tools.is_array() || !std::ranges::all_of(tools, has_name))
    fail("the tools should be a list of functions, each with a name");
  return tools;
}

const ToolJson& function_of(const ToolJson& tool) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the overload for temporaries is deleted.
  return tool.contains("function") ? tool["function"] : tool;
}

std::string spaced_json(const ToolJson& value) {
  if (!value.is_structured()) return value.dump();
  std::string members;
  for (const auto& [key, item] : value.items()) {
    members += fmt::format("{}{}{}", members.empty() ? "" : ", ", value.is_object() ? ToolJson(key).dump() + ": " : "",
                           spaced_json(item));
  }
  return value.is_object() ? "{" + members + "}" : "[" + members + "]";
}

ToolJson typed_argument(const ToolJson& tools, const std::string& tool, const std::string& key,
                        const std::string& text) {
  std::set<std::string> types;
  for (const ToolJson& entry : tools) {
    if (member(function_of(entry), "name") != tool) continue;
    const ToolJson& parameters = member(function_of(entry), "parameters");
    int steps_left = kMaxSchemaSteps;
    collect_types(member(member(parameters, "properties"), key), parameters, steps_left, types);
  }
  if (!fault_in_json(text).empty()) return text;
  ToolJson value = ToolJson::parse(text);
  const bool fits = !value.is_string() && (!types.contains("string") || types.contains(type_of(value)));
  return fits ? value : ToolJson(text);
}

}  // namespace gloam
