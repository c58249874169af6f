#include "cli/completion.h"

#include <map>
#include <numeric>

#include "base/ascii.h"
#include "base/error.h"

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

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> costs(b.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t i = 1; i < costs.size(); ++i)
      diagonal =
          std::exchange(costs[i], std::min({costs[i] + 1, costs[i - 1] + 1, diagonal + (letter == b[i - 1] ? 0 : 1)}));
  }
  return costs.back();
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

void expect_command(const CLI::App& app, std::string_view word) {
  if (word.starts_with('-')) return;
  // With what other programs call them.
  std::map<std::string, std::string> meanings = {{"run", "chat"},      {"ls", "list"},   {"rm", "remove"},
                                                 {"download", "pull"}, {"show", "info"}, {"say", "speak"},
                                                 {"help", "--help"}};
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_name() == word) return;
    meanings[command->get_name()] = command->get_name();
  }
  const auto distance = [&](const auto& meaning) {
    return edit_distance(ascii_lower(word.substr(0, 40)), meaning.first);
  };
  const auto nearest = std::ranges::min_element(meanings, {}, distance);
  const bool is_near = distance(*nearest) <= (nearest->first.size() + 2) / 3;
  fail<UsageError>("there is no command {:?}; {}", word,
                   is_near ? fmt::format("did you mean gloam {}?", nearest->second) : "gloam --help lists them");
}

}  // namespace gloam::cli
