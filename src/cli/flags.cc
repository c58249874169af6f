#include "cli/flags.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "cli/overwrite_guard.h"
#include "text/tools.h"

namespace gloam::cli {
namespace {

using Kind = Option::Kind;
using Texts = std::vector<std::string>;

constexpr Index kMaxDocumentBytes = 16'000'000;

std::string flag_of(std::string name) {
  std::ranges::replace(name, '_', '-');
  return "--" + name;
}

// Like the other flags, these take such forms as 0x10 and 1_000.
std::string in_decimal(const std::string& text, Kind kind) {
  using CLI::detail::integral_conversion;
  if (double number = 0; kind == Kind::kNumber)
    return CLI::detail::lexical_cast(text, number) ? fmt::format("{}", number) : text;
  if (std::uint64_t large = 0; integral_conversion(text, large)) return std::to_string(large);
  return text;
}

// From what was typed to what the option is given.
Texts texts_for(Kind kind, const std::string& flag, Texts typed, Terminal& terminal) {
  std::string& last = typed.back();
  if (kind == Kind::kPhrases) return list_argument(fmt::format("{}", fmt::join(typed, "\n")), flag);
  if (kind == Kind::kText) last = text_argument(last);
  // A script may pass a variable that is not set.
  if (last.empty() && (kind == Kind::kDocument || flag == "--seed")) return {};
  if (kind == Kind::kInteger || kind == Kind::kNumber) last = in_decimal(last, kind);
  if (kind == Kind::kDocument) {
    const std::string file = std::exchange(last, read_text(last, kMaxDocumentBytes, terminal));
    parse_tool_json(last, input_name(file));
  }
  return typed;
}

CLI::Option* add_flag(CLI::App* command, const Option& option, const std::string& flag, Terminal& terminal) {
  const auto assign = [option, flag, &terminal](const Texts& typed) {
    const Texts texts = texts_for(option.kind, flag, typed, terminal);
    if (!texts.empty()) option.assign(option.parse(texts, flag), flag);
  };
  const std::string help = option.help + (option.usual.empty() ? "" : fmt::format(" (default: {})", option.usual));
  if (option.kind == Kind::kSwitch) {
    // A switch that is on by default has a flag that turns it off.
    const bool turns_off = flag.starts_with("--no-");
    return command->add_flag_function(
        flag, [assign, turns_off](std::int64_t count) { assign({(count > 0) != turns_off ? "true" : "false"}); }, help);
  }
  const bool repeats = option.kind == Kind::kIntegers || option.kind == Kind::kTexts || option.kind == Kind::kPhrases;
  CLI::Option* added = repeats ? command->add_option_function<Texts>(flag, assign, help)->allow_extra_args(false)
                               : command->add_option_function<std::string>(
                                     flag, [assign](const std::string& text) { assign({text}); }, help);
  return added->type_name(option.placeholder);
}

}  // namespace

void add_flags(CLI::App* command, const Options& options, Terminal& terminal) {
  for (const Option& option : options) {
    const std::string shown = option.flag.empty() ? option.name : option.flag;
    add_flag(command, option, flag_of(shown), terminal);
    for (const std::string& name : option.spellings()) {
      if (name != shown) add_flag(command, option, flag_of(name), terminal)->group("");  // The help leaves it out.
    }
  }
}

// CLI11's own ranges let a NaN through.
CLI::Validator number_from(double least, double most) {
  const std::string range = fmt::format("from {} to {}", least, most);
  return {[=](const std::string& text) {
            double value = 0;
            const bool fits = CLI::detail::lexical_cast(text, value) && value >= least && value <= most;
            return fits ? "" : fmt::format("{} is not a number {}", text, range);
          },
          ""};
}

CLI::Option* add_output(CLI::App* command, std::string& target, const std::string& help) {
  return command->add_option("-o,--output", target, help)->each(expect_resolvable);
}

CLI::Option* add_model(CLI::App* command, const char* flag, std::string& target, const std::string& help) {
  const auto expect_stored = [](const std::string& model) {
    if (std::error_code absent; fs::is_other(model, absent))
      fail<UsageError>("{} is a pipe or a device; a model is not read in order, so save it as a file first", model);
  };
  return command->add_option(flag, target, help)->each(expect_stored)->type_name("MODEL");
}

}  // namespace gloam::cli
