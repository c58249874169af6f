#include "runtime/open_model.h"

#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "models/registry.h"
#include "runtime/package/package.h"

namespace gloam {

OpenModel::OpenModel(const fs::path& path) : files_(path) {
  const Family* in_parts = family_of_parts(files_);
  const auto has_file = [&](const GraphFacts& graph) { return files_.has(graph.file); };
  if (is_network_file(path)) {
    model_.facts = read_facts(files_);
  } else if (in_parts != nullptr && !files_.has(in_parts->parts[0]) &&
             std::ranges::any_of(in_parts->facts.graphs, has_file)) {
    model_.facts = read_facts(files_);
    PackageFiles package(path);
    for (const GraphFacts& graph : facts().graphs) {
      package.graph(graph.file);
      stamp_ += File(path / graph.file, O_RDONLY).stamp() + " ";
    }
  } else if (in_parts == nullptr && gloam::is_package(path)) {
    model_.facts = Package(path).facts();
  } else {
    if (in_parts == nullptr) files_.checkpoint();  // It knows best what is wrong with a folder that has no config.
    model_ = describe_model(files_);
    for (const auto& [part, checkpoint] : files_.checkpoints()) stamp_ += checkpoint.stamp() + " ";
  }
}

OpenModel::OpenModel(const Json& config) : files_(config), model_(describe_model(files_)) {}

const Graph* OpenModel::graph(std::string_view name) const {
  const auto found = model_.graphs.find(name);
  return found == model_.graphs.end() ? nullptr : &found->second;
}

std::map<std::string, StoredTensor> OpenModel::tensors() const {
  std::map<std::string, StoredTensor> all;
  for (const auto& [part, checkpoint] : files_.checkpoints()) {
    const std::string prefix = part.empty() ? "" : part.begin()->string() + "/";
    for (const auto& [name, tensor] : checkpoint.tensors()) all.emplace(prefix + name, tensor);
  }
  return all;
}

const OpenModel& OpenModel::for_task(Task task) const {
  expect_task(facts(), task, path());
  return *this;
}

ModelFacts read_facts(const fs::path& folder) { return read_facts(StoredFiles(folder)); }

ModelFacts read_facts(const Json& config) { return read_facts(StoredFiles(config)); }

void expect_task(const ModelFacts& facts, Task task, const std::string& name) {
  if (facts.task == task) return;
  constexpr std::array kKinds = {"a part of another model", "a chat model", "a speech recogniser",
                                 "a text-to-speech model"};
  std::vector<std::string_view> suited;
  for (const Family& family : families()) {
    if (family.facts.task == task) suited.push_back(family.name);
  }
  fail<UsageError>("{} is {}{}. It is not {}", name, kKinds.at(static_cast<std::size_t>(facts.task)),
                   facts.task == Task::kNone ? "" : fmt::format("; use it with `gloam {}`", name_of(facts.task)),
                   task == Task::kChat ? "a chat model" : fmt::format("{}", fmt::join(suited, " or ")));
}

}  // namespace gloam
