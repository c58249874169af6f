// A request's parameters. Each is read, or is known not to matter, or is named in a refusal or a warning.
#pragma once

#include <set>

#include "base/json.h"
#include "server/http.h"
#include "tasks/option.h"
#include "text/tools.h"

namespace gloam::server {

class Parameters {
 public:
  // From a JSON object. The `ignored` have no bearing on the answer. Token ids may go beyond the limit on values.
  Parameters(std::string_view body, const std::set<std::string_view>& ignored, Index most_token_ids = 0);
  // From a form's fields, each of which is a string, or a list of them if its name ends in [].
  explicit Parameters(const std::vector<FormPart>& form);

  // Sets each option of a task's table that the request gives.
  void read(const Options& options);

  Json operator[](const std::string& name);
  // With its keys in their order.
  const ToolJson& ordered(const std::string& name);

  // Absent unless it is given.
  std::optional<Index> integer(const std::string& name, Index least, Index most);
  std::string choice(const std::string& name,
                     std::initializer_list<std::string_view> choices);  // The first is the default.

  // For what gloam lacks: the parameter may only have the value that asks for nothing, which is given as JSON.
  void only(const std::string& name, std::string_view neutral);
  // For what has no bearing on the answer.
  void ignore(std::initializer_list<const char*> names);
  // For what would change the answer, and cannot be honoured.
  void refuse(std::initializer_list<const char*> names, std::string_view remedy = "");

  void reject_unknown() const;
  void warn_of_unknown(Watcher& watcher) const;

 private:
  void adopt(ToolJson document);
  std::vector<std::string> unknown() const;

  ToolJson document_;
  Json json_;
  std::set<std::string> read_;
  bool is_form_ = false;
};

// Takes a file out of a form.
FormPart take_file(std::vector<FormPart>& form, const std::string& name);

// One of some strings.
std::string choice_of(const Json& value, std::initializer_list<std::string_view> choices);

}  // namespace gloam::server
