#include "server/parameters.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "server/request_json.h"
#include "text/unicode.h"

namespace gloam::server {
namespace {

constexpr const char* kSource = "the request";
constexpr std::size_t kMostFieldBytes = 10'000;

}  // namespace

Parameters::Parameters(std::string_view body, const std::set<std::string_view>& ignored, Index most_token_ids) {
  adopt(parse_request_json(body, ignored, most_token_ids));
}

Parameters::Parameters(const std::vector<FormPart>& form) : is_form_(true) {
  ToolJson document = ToolJson::object();
  for (const FormPart& part : form) {
    const std::string name = repair_utf8(part.name.substr(0, part.name.find("[]")));
    if (part.content.size() > kMostFieldBytes)
      throw ApiError(400, fmt::format("the field {:?} is longer than {} bytes", name, kMostFieldBytes), name);
    expect_utf8(part.content, name);
    if (part.content.empty()) continue;
    ToolJson& place = document[name];
    if (!place.is_null() && !place.is_array()) place = ToolJson::array({place});
    if (place.is_array() || part.name.ends_with("[]")) {
      place.push_back(part.content);
    } else {
      place = part.content;
    }
  }
  adopt(std::move(document));
}

void Parameters::adopt(ToolJson document) {
  document_ = std::move(document);
  json_ = Json::of(document_, kSource);
}

Json Parameters::operator[](const std::string& name) {
  read_.insert(name);
  return json_[name];
}

const ToolJson& Parameters::ordered(const std::string& name) {
  read_.insert(name);
  return member(document_, name);
}

void Parameters::read(const Options& options) {
  for (const Option& option : options) {
    for (const std::string& name : option.spellings()) {
      Json value = (*this)[name];
      if (!value) continue;
      if (is_form_) {
        std::vector<std::string> texts;
        for (const Json& text : value.one_or_many()) texts.push_back(text.string());
        value = option.parse(texts, name);
      } else if (option.kind == Option::Kind::kDocument) {
        value = option.parse({ordered(name).dump()}, name);
      }
      if (const auto most = option.most_over_http) option::number_within(value, 0, *most);
      option.assign(value, name);
    }
  }
}

std::optional<Index> Parameters::integer(const std::string& name, Index least, Index most) {
  const Json value = (*this)[name];
  return value ? std::optional(value.integer(least, most)) : std::nullopt;
}

std::string Parameters::choice(const std::string& name, std::initializer_list<std::string_view> choices) {
  return (*this)[name] ? choice_of(json_[name], choices) : std::string(*choices.begin());
}

void Parameters::only(const std::string& name, std::string_view neutral) {
  if (!(*this)[name] || document_[name] == ToolJson::parse(neutral)) return;
  throw ApiError(400, fmt::format("gloam supports {} only as {}", name, neutral), name, "unsupported_value");
}

void Parameters::ignore(std::initializer_list<const char*> names) { read_.insert(names.begin(), names.end()); }

void Parameters::refuse(std::initializer_list<const char*> names, std::string_view remedy) {
  for (const char* name : names) {
    const ToolJson& value = ordered(name);
    if (value.empty() || value == false || (value.is_string() && value.get<std::string>().empty())) continue;
    throw ApiError(400, fmt::format("gloam cannot honour {}{}{}", name, remedy.empty() ? "" : "; ", remedy), name,
                   "unsupported_parameter");
  }
}

std::vector<std::string> Parameters::unknown() const {
  std::vector<std::string> names;
  for (const auto& [name, value] : document_.items()) {
    if (!read_.contains(name) && !value.is_null()) names.push_back(fmt::format("{:.100}", name));
  }
  return names;
}

void Parameters::reject_unknown() const {
  if (const std::vector<std::string> names = unknown(); !names.empty())
    throw ApiError(400, fmt::format("gloam does not support the parameter {} here", names[0]), names[0],
                   "unsupported_parameter");
}

void Parameters::warn_of_unknown(Watcher& watcher) const {
  if (const std::vector<std::string> names = unknown(); !names.empty())
    watcher.warn(fmt::format("ignored the unknown parameters: {}", fmt::join(names, ", ")));
}

FormPart take_file(std::vector<FormPart>& form, const std::string& name) {
  const auto found = std::ranges::find(form, name, &FormPart::name);
  if (found == form.end()) throw ApiError(400, fmt::format("the form has no {}", name), name);
  FormPart file = std::move(*found);
  form.erase(found);
  return file;
}

std::string choice_of(const Json& value, std::initializer_list<std::string_view> choices) {
  if (std::ranges::count(choices, value.string()) == 0)
    value.reject(fmt::format("should be one of: {}", fmt::join(std::span(choices), ", ")));
  return value.string();
}

}  // namespace gloam::server
