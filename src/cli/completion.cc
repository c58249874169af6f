#include "cli/completion.h"

#include "tasks/speak/voice_store.h"

namespace gloam::cli {
namespace {

std::vector<std::string> voice_names() {
  std::vector<std::string> names;
  Watcher quiet;
  for (const Voice& voice : VoiceStore().list(quiet)) names.push_back(voice.name);
  return names;
}

std::vector<std::string> values_of(const CLI::Option& option) {
  if (option.check_lname("voice")) return voice_names();
  const std::string type = option.get_type_name();  // CLI11 writes choices into it, as {a,b}.
  const std::size_t open = type.find('{');
  if (open == std::string::npos) return {};
  return CLI::detail::split(type.substr(open + 1, type.find('}') - open - 1), ',');
}

std::vector<std::string> candidates(const CLI::App& command, const std::string& previous, const std::string& word) {
  const CLI::Option* option = previous.starts_with('-') ? command.get_option_no_throw(previous) : nullptr;
  if (option != nullptr && option->get_items_expected_max() > 0) return values_of(*option);
  std::vector<std::string> names;
  if (word.starts_with('-')) {
    for (const CLI::Option* each : command.get_options()) {
      if (each->get_group().empty()) continue;
      for (const std::string& name : each->get_lnames()) names.push_back("--" + name);
    }
  } else if (command.get_name() == "remove") {
    return voice_names();
  } else {
    for (const CLI::App* each : command.get_subcommands({})) names.push_back(each->get_name());
  }
  return names;
}

}  // namespace

std::vector<std::string> completions(const CLI::App& program, std::span<const std::string> words) {
  if (words.empty()) return {};
  const CLI::App* command = &program;
  for (const std::string& word : words.first(words.size() - 1)) {
    if (const CLI::App* inner = command->get_subcommand_no_throw(word)) command = inner;
  }
  std::vector<std::string> found = candidates(*command, words.size() > 1 ? words[words.size() - 2] : "", words.back());
  std::erase_if(found, [&](const std::string& name) { return !name.starts_with(words.back()); });
  return found;
}

}  // namespace gloam::cli
