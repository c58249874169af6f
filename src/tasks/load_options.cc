#include "tasks/load_options.h"

#include <cmath>

#include "base/ascii.h"
#include "text/chat/named_templates.h"
#include "text/unicode.h"

namespace gloam {
namespace {

// "24G", "24 GB" and "1.5t" are powers of 1000, and "24GiB" of 1024. "500B" is bytes.
Index size_in(const Json& value) {
  const std::string text = value.string();
  char* end = nullptr;
  double size = std::strtod(text.c_str(), &end);
  const std::string unit = ascii_lower(trim(end));
  const std::size_t power = std::string_view("bkmgt").find(unit[0]);
  const std::string rest = unit.substr(unit.empty() ? 0 : 1);
  size *= std::pow(rest == "ib" ? 1024 : 1000, power);
  const bool has_unit =
      power != std::string_view::npos && (rest.empty() || (power > 0 && (rest == "b" || rest == "ib")));
  if (!has_unit || !(size >= 1 && size <= 1e18))
    value.reject(fmt::format("is {}, which is not a size with a unit, such as 24G", text));
  return static_cast<Index>(size);
}

}  // namespace

Option precision_option(std::string name, std::optional<Precision>& target, std::string help) {
  static const std::vector<std::string> kNames = {"f32", "f16", "bf16", "int8", "int4"};
  const auto set = [&target](const Json& value) {
    target = precision_named(kNames[option::choice_among(value, kNames)]);
  };
  return {std::move(name), Option::Kind::kText, std::move(help), set, "", option::listed(kNames)};
}

Options options_of(LoadOptions& load) {
  using namespace option;
  RuntimeOptions& runtime = load.runtime;
  const auto set_memory = [&load](const Json& value) { load.source.memory = load.runtime.memory = size_in(value); };
  const auto set_gpu_memory = [&runtime](const Json& value) { runtime.gpu_memory = size_in(value); };
  const auto set_prompt_cache = [&load](const Json& value) { load.prompt_cache = size_in(value); };
  return {
      text("revision", load.source.revision, "Branch, tag or commit of a Hugging Face model").shown_as("NAME"),
      toggle("offline", load.source.offline, "Use only models that are already downloaded"),
      precision_option("precision", runtime.precision, "Of the weights")
          .by_default(std::string(name_of(kDefaultPrecision))),
      integer("threads", runtime.threads, 1, 1024, "Threads to compute with").by_default("one for each core"),
      {"memory", Option::Kind::kText, "Bounds the process, such as 24G", set_memory, "what is available", "SIZE"},
      text("device", runtime.device, "cpu, vulkan, vulkan:N, or onnx:PROVIDER, such as onnx:cuda").shown_as("DEVICE"),
      {"gpu_memory", Option::Kind::kText, "Bounds what a model takes of a Vulkan device, such as 6G", set_gpu_memory,
       "most of what is free", "SIZE"},
      integer("batch", runtime.batch, 1, 256, "Pieces of a recording that are decoded at once")
          .only_for(Task::kTranscribe),
      toggle("one_stage_at_a_time", runtime.one_stage_at_a_time,
             "With ONNX Runtime, never hold the encoder and the decoder together")
          .only_for(Task::kTranscribe),
      text("aligner", load.aligner, "The Whisper that times words")
          .by_default("the recogniser, or openai/whisper-base")
          .shown_as("MODEL")
          .only_for(Task::kTranscribe),
      text("speaker_model", load.speaker_model, "An ONNX speaker model, such as CAM++")
          .by_default("built in")
          .shown_as("FILE")
          .only_for(Task::kTranscribe),
      integer("draft", runtime.draft_depth, 0, 7,
              "Tokens that an MTP layer or a draft model guesses; 0 for no drafts at all")
          .by_default("1, or 3 with a draft model")
          .only_for(Task::kChat),
      text("draft_model", load.draft_model, "A small model with the same tokenizer, which guesses ahead")
          .shown_as("MODEL")
          .only_for(Task::kChat),
      Option{"prompt_cache", Option::Kind::kText, "Keep this much of earlier prompts on disk, such as 10G",
             set_prompt_cache, "", "SIZE"}
          .only_for(Task::kChat),
      text("chat_format", load.chat_format, "In place of the model's template, one of: " + chat_format_names())
          .shown_as("NAME")
          .only_for(Task::kChat),
      precision_option("flow_precision", runtime.flow_precision, "Of GLM-TTS's DiT")
          .by_default("bf16, or f32 in ONNX")
          .only_for(Task::kSpeak),
  };
}

}  // namespace gloam
