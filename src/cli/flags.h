// Flags: those that are made from a task's table of options, and the kinds that several commands share.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/inputs.h"

namespace gloam::cli {

inline constexpr Index kMany = 1'000'000'000;

// Gives a command a flag for each option. An option that is a document is read from a file, which the terminal watches.
void add_flags(CLI::App* command, const Options& options, Terminal& terminal);

CLI::Validator number_from(double least, double most);

template <class Number>
CLI::Option* add_number(CLI::App* command, const char* flag, Number& target, double least, double most,
                        const std::string& help) {
  return command->add_option(flag, target, help)
      ->check(number_from(least, most))
      ->type_name(std::is_integral_v<Number> ? "N" : "X");
}

// Prose, which reads the same however the file that it came from was saved.
template <class Text>
CLI::Option* add_text(CLI::App* command, const char* flag, Text& target, const std::string& help) {
  return command->add_option(flag, target, help)->transform(text_argument)->type_name(flag[0] == '-' ? "TEXT" : "");
}

CLI::Option* add_output(CLI::App* command, std::string& target, const std::string& help);
CLI::Option* add_model(CLI::App* command, const char* flag, std::string& target,
                       const std::string& help = "Hugging Face id, folder or GGUF file");

}  // namespace gloam::cli
