#include "weights/gguf/tokenizer.h"

#include <nlohmann/json.hpp>

namespace gloam {
namespace {

using nlohmann::json;

constexpr Index kControlToken = 3;
constexpr Index kUserDefinedToken = 4;
constexpr Index kUnusedToken = 5;

json pre_tokenizer_named(const std::string& name) {
  const auto split_by = [](std::string_view digits) -> json {
    const std::string pattern = fmt::format(
        R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
        digits);
    return {{{"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", pattern}}}},
            {{"type", "ByteLevel"}, {"use_regex", false}}};
  };
  if (name == "glm4" || name == "chatglm-bpe" || name == "llama-bpe" || name == "llama3")
    return split_by(R"(\p{N}{1,3})");
  if (name == "qwen2") return split_by(R"(\p{N})");
  if (name == "smollm") return {{{"type", "Digits"}, {"individual_digits", true}}, {{"type", "ByteLevel"}}};
  return json::array({{{"type", name == "gpt-2" ? "ByteLevel" : name}}});  // The tokenizer refuses any other by name.
}

}  // namespace

Json gguf_tokenizer(const Json& settings, const std::string& source) {
  if (const Json kind = settings["tokenizer.ggml.model"]; kind.string() != "gpt2") {
    kind.reject(fmt::format("is {:?}, but gloam reads only byte-level BPE tokenizers", kind.string()));
  }
  const std::string pre = settings["tokenizer.ggml.pre"].string_or("gpt-2");
  json tokenizer = {{"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", pre_tokenizer_named(pre)}}}};
  if (pre == "qwen2") tokenizer["normalizer"]["type"] = "NFC";
  json& model = tokenizer["model"];
  model["ignore_merges"] = pre.starts_with("llama") || pre.find("glm") != std::string::npos;
  const std::vector<Json> types = settings["tokenizer.ggml.token_type"].items();
  for (Index id = 0; const Json& token : settings["tokenizer.ggml.tokens"].items()) {
    Index type = id < std::ssize(types) ? types[id].integer(0, 255) : 1;
    // Ollama's converter fills the vocabulary with these, as user-defined tokens.
    if (type == kUserDefinedToken && token.string().starts_with("[PAD") && token.string() != "[PAD]")
      type = kUnusedToken;
    if (type == kControlToken || type == kUserDefinedToken) {
      tokenizer["added_tokens"].push_back(
          {{"id", id}, {"content", token.string()}, {"special", type == kControlToken}});
    } else if (type != kUnusedToken) {
      model["vocab"][token.string()] = id;
    }
    ++id;
  }
  return Json::of(tokenizer, "the tokenizer of " + source);
}

}  // namespace gloam
