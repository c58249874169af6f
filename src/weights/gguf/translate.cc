#include "weights/gguf/translate.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace gloam {
namespace {

using nlohmann::json;
using ModuleNames = std::map<std::string_view, std::string_view>;

// Those of the shared layers: attention, the feed-forward network, the MoE block and the draft layer.
const ModuleNames kModuleNames = {
    {"token_embd", "model.embed_tokens"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
    {"attn_norm", "input_layernorm"},
    {"ffn_norm", "post_attention_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"exp_probs_b", "mlp.gate.e_score_correction_bias"},
    {"ffn_gate_exps", "gate_proj"},
    {"ffn_up_exps", "up_proj"},
    {"ffn_down_exps", "down_proj"},
    {"ffn_gate_shexp", "mlp.shared_experts.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_experts.up_proj"},
    {"ffn_down_shexp", "mlp.shared_experts.down_proj"},
    {"nextn.eh_proj", "eh_proj"},
    {"nextn.enorm", "enorm"},
    {"nextn.hnorm", "hnorm"},
    {"nextn.shared_head_norm", "shared_head.norm"},
};

Json config_of(const Gguf& gguf, const GgufDialect& dialect) {
  const GgufHeader header(gguf);
  const StoredTensor* table = header.tensor("token_embd.weight");
  if (table == nullptr) gguf.settings.reject("has no tensor token_embd.weight; download the model again");
  // A file without the draft layer may keep the key that counts it, and count it among its blocks or not.
  const bool ends_in_trunk =
      header.tensor(fmt::format("blk.{}.attn_norm.weight", header["block_count"].size() - 1)) != nullptr &&
      header.tensor(fmt::format("blk.{}.nextn.eh_proj.weight", header["block_count"].size() - 1)) == nullptr;
  const Index draft_layers = ends_in_trunk ? 0 : header.count_or_zero("nextn_predict_layers");
  const std::string scaling = header["rope.scaling.type"].string_or("none");
  json config = {{"vocab_size", table->shape[0]},
                 {"tie_word_embeddings", header.tensor("output.weight") == nullptr},
                 {"hidden_size", header["embedding_length"].size()},
                 {"intermediate_size", header["feed_forward_length"].size()},
                 {"num_hidden_layers", header["block_count"].size() - draft_layers},
                 {"num_nextn_predict_layers", draft_layers},
                 {"num_attention_heads", header["attention.head_count"].size()},
                 {"max_position_embeddings", header["context_length"].size()},
                 {"rms_norm_eps", header["attention.layer_norm_rms_epsilon"].number()},
                 {"rope_parameters",
                  {{"rope_theta", header["rope.freq_base"].number_or(10000)},
                   {"rope_type", scaling == "none" ? "default" : scaling},
                   {"factor", header["rope.scaling.factor"].number_or(1)}}}};
  for (const auto& [key, name] : {std::pair("original_context_length", "original_max_position_embeddings"),
                                  {"yarn_beta_fast", "beta_fast"},
                                  {"yarn_beta_slow", "beta_slow"},
                                  {"yarn_attn_factor", "attention_factor"}}) {
    if (const Json value = header[fmt::format("rope.scaling.{}", key)])
      config["rope_parameters"][name] = value.number();
  }
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const Json id = gguf.settings[fmt::format("tokenizer.ggml.{}_token_id", role)])
      config["eos_token_id"].push_back(id.token());
  }
  for (const Json& id : gguf.settings["tokenizer.ggml.eos_token_ids"].items())
    config["eos_token_id"].push_back(id.token());
  dialect.add_config(header, config);
  return Json::of(config, table->file->path());
}

std::vector<StoredTensor> tensors_of(const Gguf& gguf, ModuleNames names) {
  names.insert(kModuleNames.begin(), kModuleNames.end());
  std::vector<StoredTensor> tensors;
  for (StoredTensor tensor : gguf.tensors) {
    if (tensors.size() > kMaxTensors) fail_with_too_many_tensors(tensor.file->path());
    std::string module = tensor.name.substr(0, tensor.name.rfind('.'));
    const std::string parameter = tensor.name.substr(module.size());
    std::string layer;
    if (const std::size_t dot = module.find('.', 4); module.starts_with("blk.") && dot != std::string::npos) {
      layer = "model.layers." + module.substr(4, dot - 3);
      module.erase(0, dot + 1);
    }
    const auto known = names.find(module);
    if (known == names.end()) continue;
    if (module.ends_with("_exps") && tensor.shape.size() == 3 && tensor.shape[0] <= kMaxExperts) {
      const Index experts = tensor.shape[0];
      tensor.shape.erase(tensor.shape.begin());
      tensor.count /= experts;
      for (Index expert = 0; expert < experts; ++expert) {
        tensors.emplace_back(tensor).name =
            fmt::format("{}mlp.experts.{}.{}{}", layer, expert, known->second, parameter);
        tensor.offset += tensor.shape[0] * Encoding{tensor.element, tensor.shape[1]}.row_bytes();
      }
      continue;
    }
    if (tensor.shape.size() == 3)
      tensor.shape = {tensor.shape[0] * tensor.shape[1], tensor.shape[2]};  // A matrix for each head.
    tensor.name = fmt::format("{}{}{}", layer, known->second, module == "exp_probs_b" ? "" : parameter);
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

}  // namespace

Json GgufHeader::operator[](std::string_view key) const { return settings()[fmt::format("{}.{}", architecture_, key)]; }

Index GgufHeader::count_or_zero(std::string_view key) const {
  return (*this)[key] ? (*this)[key].integer(0, 1 << 24) : 0;
}

const StoredTensor* GgufHeader::tensor(std::string_view name) const {
  const auto found = std::ranges::find(gguf_.tensors, name, &StoredTensor::name);
  return found == gguf_.tensors.end() ? nullptr : &*found;
}

Checkpoint translate_gguf(const fs::path& path, const Gguf& gguf, const GgufDialect& dialect) {
  Json config = config_of(gguf, dialect);
  return {path, tensors_of(gguf, dialect.module_names), gguf.stamp, std::move(config), gguf.settings};
}

Json gguf_generation_config(const Json& settings, const std::string& source) {
  json config;
  for (const auto& [key, name] :
       {std::pair("temp", "temperature"), {"top_p", "top_p"}, {"penalty_repeat", "repetition_penalty"}}) {
    if (const Json value = settings[fmt::format("general.sampling.{}", key)]) config[name] = value.number();
  }
  if (config.contains("temperature")) config["do_sample"] = true;
  if (const Json top_k = settings["general.sampling.top_k"]) config["top_k"] = top_k.integer(-1, kMaxTokenId);
  return Json::of(config, source);
}

}  // namespace gloam
