#include "cli/flags.h"

#include "base/ascii.h"
#include "base/error.h"
#include "cli/overwrite_guard.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

// "24G", "24 GB" and "1.5t" are powers of 1000, and "24GiB" of 1024.
Index parse_size(const std::string& text) {
  char* end = nullptr;
  double size = std::strtod(text.c_str(), &end);
  const std::string unit = ascii_lower(trim(end));
  const std::size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.substr(unit.empty() ? 0 : 1);
  size *= std::pow(rest == "ib" ? 1024 : 1000, power + 1);
  if (power == std::string_view::npos || (!rest.empty() && rest != "b" && rest != "ib") ||
      !(size >= 1 && size < 1e18)) {
    throw CLI::ValidationError("--memory", fmt::format("{} is not a size with a unit, such as 24G", text));
  }
  return static_cast<Index>(size);
}

}  // namespace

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

CLI::Option* add_source_flags(CLI::App* command, const char* model_flag, ModelSource& source) {
  command->add_option("--revision", source.revision, "Branch, tag or commit of a Hugging Face model")
      ->type_name("NAME");
  command->add_flag("--offline", source.offline, "Use only models that are already downloaded");
  return add_model(command, model_flag, source.model, "Hugging Face id, folder or GGUF file");
}

void add_precision(CLI::App* command, const char* flag, std::optional<Precision>& target, const char* help) {
  command
      ->add_option_function<std::string>(
          flag, [&](const std::string& name) { target = precision_named(name); }, help)
      ->check(CLI::IsMember({"f32", "f16", "bf16", "int8", "int4"}))
      ->type_name("");
}

void add_flow_precision(CLI::App* command, EngineOptions& engine) {
  add_precision(command, "--flow-precision", engine.flow_precision, "Of GLM-TTS's DiT (default: bf16, or f32 in ONNX)");
}

void add_threads_flag(CLI::App* command, EngineOptions& engine) {
  add_number(command, "--threads", engine.threads, 1, 1024, "Default: one for each core");
}

void add_precision_and_threads(CLI::App* command, EngineOptions& engine) {
  add_precision(command, "--precision", engine.precision, "Of the weights (default: int8)");
  add_threads_flag(command, engine);
}

void add_memory_flag(CLI::App* command, EngineOptions& engine) {
  const auto set_memory = [&](const std::string& text) { engine.memory = parse_size(text); };
  command
      ->add_option_function<std::string>("--memory", set_memory,
                                         "Bounds the process, such as 24G (default: what is available)")
      ->type_name("SIZE");
}

void add_device_flags(CLI::App* command, EngineOptions& engine) {
  command->parse_complete_callback([&engine] { expect_device(engine); });
  add_precision_and_threads(command, engine);
  add_memory_flag(command, engine);
  command->add_option("--device", engine.device, "cpu (the default), or onnx:PROVIDER, such as onnx:cuda")
      ->type_name("DEVICE");
}

CLI::Option* add_engine_flags(CLI::App* command, ModelFlags& model) {
  CLI::Option* name = add_source_flags(command, "-m,--model", model.source);
  add_device_flags(command, model.engine);
  return name;
}

void add_chat_model_flags(CLI::App* command, EngineOptions& engine, std::string& chat_format) {
  add_number(command, "--draft", engine.draft_depth, 0, 7,
             "Tokens that an MTP layer guesses at a time; 0 for none (default: 1)");
  command->add_option("--chat-format", chat_format, "One of: " + chat_format_names())->type_name("NAME");
}

}  // namespace gloam::cli
