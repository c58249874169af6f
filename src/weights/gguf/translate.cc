#include "weights/gguf/translate.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "weights/stored_matrix.h"

namespace gloam {
namespace {

using nlohmann::json;

constexpr Index kSigmoidGating = 2;
constexpr Index kMaxDivisors = 2048;
constexpr Index kSharedIndexerContext = 1'048'576;
constexpr Index kControlToken = 3;
constexpr Index kUserDefinedToken = 4;
constexpr Index kUnusedToken = 5;

const std::map<std::string_view, std::string_view> kModuleNames = {{"token_embd", "model.embed_tokens"},
                                                                   {"output_norm", "model.norm"},
                                                                   {"output", "lm_head"},
                                                                   {"attn_norm", "input_layernorm"},
                                                                   {"ffn_norm", "post_attention_layernorm"},
                                                                   {"attn_q", "self_attn.q_proj"},
                                                                   {"attn_k", "self_attn.k_proj"},
                                                                   {"attn_v", "self_attn.v_proj"},
                                                                   {"attn_output", "self_attn.o_proj"},
                                                                   {"attn_q_a", "self_attn.q_a_proj"},
                                                                   {"attn_q_a_norm", "self_attn.q_a_layernorm"},
                                                                   {"attn_q_b", "self_attn.q_b_proj"},
                                                                   {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
                                                                   {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
                                                                   {"attn_kv_b", "self_attn.kv_b_proj"},
                                                                   {"attn_k_b", "self_attn.k_b_proj"},
                                                                   {"attn_v_b", "self_attn.v_b_proj"},
                                                                   {"indexer.attn_q_b", "self_attn.indexer.wq_b"},
                                                                   {"indexer.attn_k", "self_attn.indexer.wk"},
                                                                   {"indexer.k_norm", "self_attn.indexer.k_norm"},
                                                                   {"indexer.proj", "self_attn.indexer.weights_proj"},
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
                                                                   {"nextn.shared_head_norm", "shared_head.norm"}};

const StoredTensor* find_tensor(const Gguf& gguf, std::string_view name) {
  const auto found = std::ranges::find(gguf.tensors, name, &StoredTensor::name);
  return found == gguf.tensors.end() ? nullptr : &*found;
}

// The settings whose keys start with the architecture's name.
struct OwnSettings {
  const Json& all;
  std::string architecture;

  Json operator[](std::string_view key) const { return all[fmt::format("{}.{}", architecture, key)]; }
  Index count_or_zero(std::string_view key) const { return (*this)[key] ? (*this)[key].integer(0, 1 << 24) : 0; }
};

void add_llama_settings(const Gguf& gguf, const OwnSettings& own, json& config) {
  config["architectures"] = {own.architecture == "qwen2" ? "Qwen2ForCausalLM" : "LlamaForCausalLM"};
  config["model_type"] = own.architecture;
  if (own.count_or_zero("expert_count") > 0)
    own["expert_count"].reject("makes it a mixture of Llamas, which gloam does not run");
  config["num_key_value_heads"] = own["attention.head_count_kv"].size_or(own["attention.head_count"].size());
  if (own["attention.key_length"]) config["head_dim"] = own["attention.key_length"].size();
  config["attention_bias"] = find_tensor(gguf, "blk.0.attn_output.bias") != nullptr;
  config["mlp_bias"] = find_tensor(gguf, "blk.0.ffn_up.bias") != nullptr;
  // The converter reorders a Llama's query and key rows, so that adjacent channels turn together.
  config["rope_interleave"] = own.architecture == "llama";
  if (const StoredTensor* divisors = find_tensor(gguf, "rope_freqs.weight");
      divisors != nullptr && divisors->is_float()) {
    if (divisors->count > kMaxDivisors) fail_damaged(*divisors->file, "rope_freqs.weight is longer than any head");
    config["rope_parameters"]["divisors"] = weight_from(*divisors).read_all();
  }
}

void add_glm_settings(const OwnSettings& own, json& config) {
  const bool sparse = own.architecture == "glm-dsa";
  config["architectures"] = {sparse ? "GlmMoeDsaForCausalLM" : "Glm4MoeLiteForCausalLM"};
  if (own["expert_gating_func"].size_or(kSigmoidGating) != kSigmoidGating)
    own["expert_gating_func"].reject("is not the sigmoid of GLM's router");
  const Index rotated = own["rope.dimension_count"].size();
  // Of the two pairs of keys, one gives a head's size and the other the latent's. Ollama has them the other way round.
  const auto head_size = [&](const std::string& key) {
    return (own.architecture == "glm4moelite" ? own[key] : own[key + "_mla"].otherwise(own[key])).size();
  };
  config.update({{"q_lora_rank", own["attention.q_lora_rank"].size()},
                 {"kv_lora_rank", own["attention.kv_lora_rank"].size()},
                 {"qk_rope_head_dim", rotated},
                 {"qk_nope_head_dim", head_size("attention.key_length") - rotated},
                 {"v_head_dim", head_size("attention.value_length")},
                 {"first_k_dense_replace", own.count_or_zero("leading_dense_block_count")},
                 {"moe_intermediate_size", own["expert_feed_forward_length"].size()},
                 {"n_routed_experts", own["expert_count"].size()},
                 {"num_experts_per_tok", own["expert_used_count"].size()},
                 {"n_shared_experts", own["expert_shared_count"].size()},
                 {"n_group", std::max<Index>(own.count_or_zero("expert_group_count"), 1)},
                 {"routed_scaling_factor", own["expert_weights_scale"].number_or(1)},
                 {"norm_topk_prob", own["expert_weights_norm"].boolean_or(false)}});
  if (!sparse) return;
  config.update({{"index_n_heads", own["attention.indexer.head_count"].size_or(32)},
                 {"index_head_dim", own["attention.indexer.key_length"].size_or(128)},
                 {"index_topk", own["attention.indexer.top_k"].size_or(2048)},
                 {"index_share_for_mtp_iteration", true}});
  for (const Json& full : own["attention.indexer.types"].items()) {
    config["indexer_types"].push_back((full.is_boolean() ? full.boolean() : full.number() != 0) ? "full" : "shared");
  }
  // Some files copy an indexer into every layer and state no schedule. Only GLM-5.2 and later have this context.
  if (own["context_length"].size() >= kSharedIndexerContext)
    config.update({{"index_topk_freq", 4}, {"index_skip_topk_offset", 3}});
}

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

Json gguf_config(const Gguf& gguf) {
  const OwnSettings own{gguf.settings, gguf.settings["general.architecture"].string()};
  const bool llama = own.architecture == "llama" || own.architecture == "qwen2";
  // GLM-4.7-Flash shares its architecture's name with DeepSeek's models.
  const bool flash =
      own.architecture == "glm4moelite" ||
      (own.architecture == "deepseek2" && gguf.settings["tokenizer.ggml.pre"].string_or("glm4") == "glm4");
  if (!llama && !flash && own.architecture != "glm-dsa") {
    gguf.settings["general.architecture"].reject(
        fmt::format("is {:?}; gloam runs glm-dsa, glm4moelite, llama, qwen2, and the deepseek2 of GLM-4.7-Flash",
                    own.architecture));
  }
  const StoredTensor* table = find_tensor(gguf, "token_embd.weight");
  if (table == nullptr) gguf.settings.reject("has no tensor token_embd.weight; download the model again");
  // A file without the draft layer may keep the key that counts it, and count it among its blocks or not.
  const bool ends_in_trunk =
      find_tensor(gguf, fmt::format("blk.{}.attn_norm.weight", own["block_count"].size() - 1)) != nullptr &&
      find_tensor(gguf, fmt::format("blk.{}.nextn.eh_proj.weight", own["block_count"].size() - 1)) == nullptr;
  const Index draft_layers = ends_in_trunk ? 0 : own.count_or_zero("nextn_predict_layers");
  const std::string scaling = own["rope.scaling.type"].string_or("none");
  json config = {{"vocab_size", table->shape[0]},
                 {"tie_word_embeddings", find_tensor(gguf, "output.weight") == nullptr},
                 {"hidden_size", own["embedding_length"].size()},
                 {"intermediate_size", own["feed_forward_length"].size()},
                 {"num_hidden_layers", own["block_count"].size() - draft_layers},
                 {"num_nextn_predict_layers", draft_layers},
                 {"num_attention_heads", own["attention.head_count"].size()},
                 {"max_position_embeddings", own["context_length"].size()},
                 {"rms_norm_eps", own["attention.layer_norm_rms_epsilon"].number()},
                 {"rope_parameters",
                  {{"rope_theta", own["rope.freq_base"].number_or(10000)},
                   {"rope_type", scaling == "none" ? "default" : scaling},
                   {"factor", own["rope.scaling.factor"].number_or(1)}}}};
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const Json id = gguf.settings[fmt::format("tokenizer.ggml.{}_token_id", role)])
      config["eos_token_id"].push_back(id.token());
  }
  for (const Json& id : gguf.settings["tokenizer.ggml.eos_token_ids"].items())
    config["eos_token_id"].push_back(id.token());
  llama ? add_llama_settings(gguf, own, config) : add_glm_settings(own, config);
  return Json::of(std::move(config), table->file->path());
}

std::vector<StoredTensor> gguf_tensors(const Gguf& gguf) {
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
    const auto known = kModuleNames.find(module);
    if (known == kModuleNames.end()) continue;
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

Json gguf_generation_config(const Json& settings, const std::string& source) {
  json config;
  for (const auto& [key, name] :
       {std::pair("temp", "temperature"), {"top_p", "top_p"}, {"penalty_repeat", "repetition_penalty"}}) {
    if (const Json value = settings[fmt::format("general.sampling.{}", key)]) config[name] = value.number();
  }
  if (config.contains("temperature")) config["do_sample"] = true;
  if (const Json top_k = settings["general.sampling.top_k"]) config["top_k"] = top_k.integer(-1, kMaxTokenId);
  return Json::of(std::move(config), source);
}

Json gguf_tokenizer(const Json& settings, const std::string& source) {
  if (const Json kind = settings["tokenizer.ggml.model"]; kind.string() != "gpt2") {
    kind.reject(fmt::format("is {:?}, but gloam reads only byte-level BPE tokenizers", kind.string()));
  }
  const std::string pre = settings["tokenizer.ggml.pre"].string_or("gpt-2");
  json tokenizer = {{"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", pre_tokenizer_named(pre)}}}};
  if (pre == "qwen2") tokenizer["normalizer"]["type"] = "NFC";
  json& model = tokenizer["model"];
  model["ignore_merges"] = pre.starts_with("llama") || pre.find("glm") != std::string::npos;
  for (const Json& merge : settings["tokenizer.ggml.merges"].items()) model["merges"].push_back(merge.string());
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
  return Json::of(std::move(tokenizer), "the tokenizer of " + source);
}

}  // namespace gloam
