// The command line: its flags, and its exit statuses.
#include <CLI/CLI.hpp>
#include <csignal>
#include <functional>

#include "base/error.h"
#include "cli/commands.h"

namespace gloam::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;
constexpr Index kMany = 1'000'000'000;
const std::map<std::string, Effort> kEfforts = {
    {"none", Effort::kNone}, {"low", Effort::kLow}, {"high", Effort::kHigh}, {"max", Effort::kMax}};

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

class CommandLine {
 public:
  explicit CommandLine(Terminal& terminal) : terminal_(terminal) {
    app_.set_version_flag("--version", "gloam " GLOAM_VERSION);
    app_.require_subcommand(0, 1);
    add_transcribe();
    add_chat();
    add_export();
    add_model_commands();
    add_trace();
    add_bench();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kWrongCall;
    }
    if (chosen_) return chosen_();
    std::fputs(app_.help().c_str(), stderr);
    return kWrongCall;
  }

 private:
  CLI::App* add_command(const char* name, const char* summary, const char* examples,
                        const std::function<int()>& action) {
    return app_.add_subcommand(name, summary)->footer(fmt::format("Examples:\n{}", examples))->callback([this, action] {
      chosen_ = action;
    });
  }

  CLI::Option* add_source_flags(CLI::App* command, const char* model_flag) {
    ModelSource& source = model_.source;
    command->add_option("--revision", source.revision, "Branch, tag or commit of a Hugging Face model")
        ->type_name("NAME");
    command->add_flag("--offline", source.offline, "Use only models that are already downloaded");
    return command->add_option(model_flag, source.model, "Hugging Face id, folder or GGUF file")->type_name("MODEL");
  }

  static void add_precision(CLI::App* command, const char* flag, std::optional<Precision>& target, const char* help) {
    command
        ->add_option_function<std::string>(
            flag, [&](const std::string& name) { target = precision_named(name); }, help)
        ->check(CLI::IsMember({"f32", "f16", "bf16", "int8", "int4"}))
        ->type_name("");
  }

  void add_threads_flag(CLI::App* command) {
    command->add_option("--threads", model_.engine.threads, "Default: one for each core")
        ->check(number_from(1, 1024))
        ->type_name("N");
  }

  void add_precision_and_threads(CLI::App* command) {
    add_precision(command, "--precision", model_.engine.precision, "Of the weights (default: int8)");
    add_threads_flag(command);
  }

  void add_memory_flag(CLI::App* command) {
    const auto set_memory = [&](const std::string& text) { model_.engine.memory = parse_size(text); };
    command
        ->add_option_function<std::string>("--memory", set_memory,
                                           "Bounds the process, such as 24G (default: what is available)")
        ->type_name("SIZE");
  }

  CLI::Option* add_engine_flags(CLI::App* command) {
    CLI::Option* model = add_source_flags(command, "-m,--model");
    command->parse_complete_callback([this] { expect_device(model_.engine); });
    add_precision_and_threads(command);
    add_memory_flag(command);
    command->add_option("--device", model_.engine.device, "cpu (the default), or onnx:PROVIDER, such as onnx:cuda")
        ->type_name("DEVICE");
    return model;
  }

  void add_transcribe() {
    CLI::App* command = add_command("transcribe", "Turn speech into text",
                                    "gloam transcribe talk.mp3\n"
                                    "gloam transcribe -m openai/whisper-base film.mkv -o film.srt",
                                    [this] { return transcribe_command(model_, transcribe_, terminal_); });
    command->add_option("FILE", transcribe_.files, "Audio or video; - is standard input")->required()->type_name("");
    add_engine_flags(command)->description(fmt::format("Hugging Face id or folder (default: {})", kDefaultAsrModel));
    command->add_option("--format", transcribe_.format, "Default: as -o is named, or text")
        ->check(CLI::IsMember({"text", "json", "srt", "vtt"}))
        ->type_name("");
    command->add_option("-o,--output", transcribe_.output, "A file, or a folder for one file a recording")
        ->type_name("PATH");
    command->add_flag("--one-stage-at-a-time", model_.engine.one_stage_at_a_time,
                      "With ONNX Runtime, never hold the encoder and the decoder together");
    TranscribeOptions& options = transcribe_.options;
    command->add_option("--language", options.language, "Code or English name (default: detect)")->type_name("L");
    command->add_option("--hotwords", options.hot_words, "Names and terms to favour")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("A,B");
    command->add_option("--batch", options.batch, "Pieces decoded at once (default: 8)")
        ->check(number_from(1, 256))
        ->type_name("N");
    command->add_option("--max-tokens", options.max_tokens, "For each piece (default: by its length)")
        ->check(number_from(1, kMany))
        ->type_name("N");
  }

  void add_chat() {
    CLI::App* command = add_command("chat", "Ask a language model, once or in a conversation",
                                    "gloam chat -m HuggingFaceTB/SmolLM2-135M-Instruct \"What is dusk?\"\n"
                                    "gloam chat -m ./GLM-5.2-int4 --memory 48G --reasoning-effort high",
                                    [this] { return chat_command(model_, chat_, terminal_); });
    command->add_option("PROMPT", chat_.prompt, "Default: standard input, or a conversation in a terminal")
        ->type_name("");
    add_engine_flags(command)->required();
    ChatOptions& options = chat_.options;
    command->add_option("--system", options.system, "The system message")->type_name("TEXT");
    command->add_option("--max-tokens", options.max_tokens, "For each answer (default: the context)")
        ->check(number_from(1, kMany))
        ->type_name("N");
    command->add_option("--temperature", options.temperature, "0 is greedy (default: the model's own)")
        ->check(number_from(0, 100))
        ->type_name("T");
    command->add_option("--top-k", options.top_k, "Sample among this many tokens; 0 for all")
        ->check(number_from(0, kMany))
        ->type_name("N");
    command->add_option("--top-p", options.top_p, "Sample within this much probability")
        ->check(number_from(0, 1))
        ->type_name("P");
    command->add_option("--seed", options.seed, "Makes sampling repeatable")->type_name("N");
    const auto set_effort = [&](const std::string& name) { options.settings.effort = kEfforts.at(name); };
    command->add_option_function<std::string>("--reasoning-effort", set_effort, "For GLM models (default: max)")
        ->check(CLI::IsMember({"none", "low", "high", "max"}))
        ->type_name("");
    command->add_flag_callback(
        "--keep-reasoning", [&] { options.settings.keeps_reasoning = true; },
        "Show the model its reasoning of earlier turns");
    command->add_option("--tools", chat_.tools_file, "Functions that it may call, as OpenAI's JSON")->type_name("FILE");
    command
        ->add_option("--draft", model_.engine.draft_depth,
                     "Tokens that an MTP layer guesses at a time; 0 for none (default: 1)")
        ->check(number_from(0, 7))
        ->type_name("N");
    command->add_option("--chat-format", options.chat_format, "One of: " + chat_format_names())->type_name("NAME");
  }

  void add_export() {
    CLI::App* command =
        add_command("export", "Write a model as an ONNX package",
                    "gloam export zai-org/GLM-ASR-Nano-2512 --precision f16 -o glm-asr-onnx\n"
                    "gloam export HuggingFaceTB/SmolLM2-135M-Instruct --runtime ort-genai -o smollm2-onnx",
                    [this] { return export_command(model_, export_, terminal_); });
    add_source_flags(command, "MODEL")->required()->type_name("");
    command->add_option("-o,--output", export_.output, "The package's folder")->required()->type_name("DIR");
    ExportOptions& options = export_.options;
    const auto set_runtime = [&](const std::string& name) {
      options.runtime = name == "ort-genai" ? Runtime::kOrtGenai : Runtime::kOnnxGenai;
    };
    command->add_option_function<std::string>("--runtime", set_runtime, "Whose metadata to write (default: onnx-genai)")
        ->check(CLI::IsMember({"onnx-genai", "ort-genai"}))
        ->type_name("");
    add_precision_and_threads(command);
    add_precision(command, "--embedding-precision", options.precisions.embedding,
                  "Default: --precision, but at least int8");
    add_precision(command, "--head-precision", options.precisions.head, "Default: --precision, but at least int8");
    command->add_flag("--asymmetric", options.precisions.asymmetric, "Give integer weights zero points");
  }

  void add_model_commands() {
    CLI::App* pull = add_command("pull", "Download a model, and print its folder", "gloam pull openai/whisper-small",
                                 [this] { return pull_command(model_, terminal_); });
    add_source_flags(pull, "MODEL")->required()->description("Hugging Face id")->type_name("");
    CLI::App* info =
        add_command("info", "Check a model or a package, and describe it", "gloam info openai/whisper-small",
                    [this] { return info_command(model_, lists_tensors_, terminal_); });
    add_source_flags(info, "MODEL")->required()->type_name("");
    add_precision(info, "--precision", model_.engine.precision, "To plan for (default: int8)");
    add_memory_flag(info);
    info->add_flag("--tensors", lists_tensors_, "List the tensors instead");

    CLI::App* convert = add_command("convert", "Write a GLM-5 checkpoint as an int4 container, for streaming",
                                    "gloam convert zai-org/GLM-5.2-FP8 -o GLM-5.2-int4",
                                    [this] { return convert_command(model_, container_, terminal_); });
    add_source_flags(convert, "MODEL")->required()->type_name("");
    convert->add_option("-o,--output", container_, "The container's folder")->required()->type_name("DIR");
    add_threads_flag(convert);
  }

  void add_trace() {
    CLI::App* command = add_command("trace", "Write a model's logits and intermediates",
                                    "gloam trace -m ./model --precision f32 --ids 1,2,3 -o trace.safetensors",
                                    [this] { return trace_command(model_, trace_, terminal_); });
    add_engine_flags(command)->required();
    command->add_option("--ids", trace_.ids, "Token ids, with any audio placeholders")
        ->delimiter(',')
        ->required()
        ->type_name("1,2,3");
    command->add_option("--audio", trace_.audio, "What a speech model hears")->type_name("FILE");
    command->add_option("-o,--output", trace_.output, "A safetensors file")->required()->type_name("FILE");
  }

  void add_bench() {
    CLI::App* command =
        add_command("bench", "Time a model's stages on fixed work", "gloam bench -m openai/whisper-small --json",
                    [this] { return bench_command(model_, bench_, terminal_); });
    add_engine_flags(command)->required();
    command->add_flag("--json", bench_.json, "Print one JSON object");
    command->add_option("--stages", bench_.options.stages, "Default: all")
        ->delimiter(',')
        ->check(CLI::IsMember(BenchOptions().stages))
        ->type_name("");
    const auto add_count = [&](const char* flag, Index& count, const char* help) {
      command->add_option(flag, count, help)->check(number_from(1, kMany))->type_name("N");
    };
    add_count("--prefill", bench_.options.prefill_tokens, "Tokens to prefill (default: 512)");
    add_count("--decode", bench_.options.decode_tokens, "Tokens to decode (default: 64)");
    add_count("--context", bench_.options.context, "Tokens that decoding starts after (default: 1)");
    command->add_option("--repeats", bench_.options.repeats, "Timed runs of each stage (default: 3)")
        ->check(number_from(1, 1000))
        ->type_name("N");
  }

  Terminal& terminal_;
  CLI::App app_{"Runs speech and language models on your own hardware.", "gloam"};
  std::function<int()> chosen_;
  ModelFlags model_{.source = {.model = kDefaultAsrModel}};
  TranscribeFlags transcribe_;
  ChatFlags chat_;
  ExportFlags export_;
  std::string container_;
  bool lists_tensors_ = false;
  TraceFlags trace_;
  BenchFlags bench_;
};

int run(int argc, char** argv) {
  Terminal terminal;
  try {
    return CommandLine(terminal).run(argc, argv);
  } catch (const Cancelled&) {
    terminal.note("stopped");
    return 128 + Terminal::signal_received();
  } catch (const UsageError& error) {
    terminal.error(error.what());
    return kWrongCall;
  } catch (const std::bad_alloc&) {
    terminal.error("out of memory; try a lower --precision, a smaller --batch or a smaller model");
  } catch (const std::exception& error) {
    terminal.error(error.what());
  }
  return kFailure;
}

}  // namespace
}  // namespace gloam::cli

int main(int argc, char** argv) {
  const int status = gloam::cli::run(argc, argv);
  if (status > 128) {
    // Dying of the signal, now that everything is tidied, is what tells a shell's loop to stop too.
    std::signal(status - 128, SIG_DFL);
    std::raise(status - 128);
  }
  return status;
}
