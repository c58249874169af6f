// The flags that several commands share.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/inputs.h"

namespace gloam::cli {

inline constexpr Index kMany = 1'000'000'000;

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
CLI::Option* add_model(CLI::App* command, const char* flag, std::string& target, const std::string& help);

// Those that return an option return the one that names the model.
CLI::Option* add_source_flags(CLI::App* command, const char* model_flag, ModelSource& source);
CLI::Option* add_engine_flags(CLI::App* command, ModelFlags& model);
void add_device_flags(CLI::App* command, EngineOptions& engine);
void add_precision(CLI::App* command, const char* flag, std::optional<Precision>& target, const char* help);
void add_chat_model_flags(CLI::App* command, EngineOptions& engine, std::string& chat_format);
void add_flow_precision(CLI::App* command, EngineOptions& engine);
void add_threads_flag(CLI::App* command, EngineOptions& engine);
void add_precision_and_threads(CLI::App* command, EngineOptions& engine);
void add_memory_flag(CLI::App* command, EngineOptions& engine);

}  // namespace gloam::cli
