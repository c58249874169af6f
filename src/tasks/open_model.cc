#include "tasks/open_model.h"

#include "audio/log_mel.h"
#include "base/error.h"
#include "base/memory.h"
#include "generate/scheduler.h"
#include "tasks/package/package.h"
#include "tasks/speak/speech_model.h"
#include "text/unicode.h"
#include "weights/gguf/translate.h"

namespace gloam {
namespace {

constexpr Index kMaxTemplateBytes = 1'000'000;
constexpr Index kScratchBytes = 16'000'000;  // The threads' own, and logits.

}  // namespace

OpenModel::OpenModel(const fs::path& path) : path_(path) {
  if (is_speech_model(path)) fail<UsageError>("{} is a text-to-speech model; use it with `gloam speak`", path.string());
  if (is_package(path)) {
    model_.facts = Package(path).facts();
  } else {
    model_ = describe_model(checkpoint_.emplace(path));
  }
}

OpenModel::OpenModel(const Json& config) { model_ = describe_model(checkpoint_.emplace(config)); }

Tokenizer OpenModel::tokenizer() const {
  return gguf_settings() ? Tokenizer(gguf_tokenizer(gguf_settings(), path_)) : Tokenizer::read(path_);
}

std::string OpenModel::chat_template() const {
  if (gguf_settings()) return gguf_settings()["tokenizer.chat_template"].string_or("");
  if (const fs::path file = path_ / "chat_template.jinja"; fs::exists(file)) {
    const std::string jinja = read_file(file, kMaxTemplateBytes);
    expect_utf8(jinja, file.string());
    return jinja;
  }
  const Json templates = Json::read_if_present(path_ / "tokenizer_config.json")["chat_template"];
  if (!templates.is_array()) return templates.string_or("");
  for (const Json& entry : templates.items()) {
    if (entry["name"].string() == "default") return entry["template"].string();
  }
  return "";
}

const ChatFormat& OpenModel::chat_format(Watcher& watcher) const {
  const std::string jinja = chat_template();
  if (const ChatFormat* format = chat_format_of(jinja)) return *format;
  // Colibri's containers come without their template.
  if (jinja.empty() && streams_experts()) {
    if (facts().architecture.starts_with("Glm4")) return chat_format_named("glm-4.7");
    watcher.note("the model has no chat template, so it is taken for GLM-5.2; --chat-format can say otherwise");
    return chat_format_named("glm-5.2");
  }
  fail("{} has {}. Give --chat-format with one of: {}", path_.string(),
       jinja.empty() ? "no chat template" : "a chat template that gloam does not know", chat_format_names());
}

Json OpenModel::generation_config() const {
  return gguf_settings() ? gguf_generation_config(gguf_settings(), path_)
                         : Json::read_if_present(path_ / "generation_config.json");
}

cpu::MemoryNeed OpenModel::memory_need(Precision precision, Index rows) const {
  const Index audio_rows = model_.encoder ? kWindowFrames / facts().frames_per_audio_row : 0;
  std::vector<cpu::GraphRun> runs;
  for (const Graph* graph : model_.graphs())
    runs.push_back({graph, {model_.encoder && graph == &*model_.encoder ? kWindowFrames : rows, audio_rows}});
  return cpu::memory_need(runs, precision);
}

Index OpenModel::memory_needed(Precision precision, Index sequences) const {
  const Index positions = std::min(facts().context, BatchLimits().prompt_rows);
  const cpu::MemoryNeed need = memory_need(precision, streams_experts() ? kFewestPromptRows : positions);
  return memory_outside_pages() + kScratchBytes + need.weights + need.working + need.largest_expert +
         sequences * (need.cache_per_sequence + positions * need.cache_per_position);
}

}  // namespace gloam
