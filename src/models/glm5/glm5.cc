// GLM-5: multi-head latent attention (MLA) over the keys that an indexer selects, a mixture of experts (MoE), and one
// more layer that drafts (MTP). GLM-4.7-Flash is the same without the indexer.
#include <fmt/format.h>

#include <cmath>

#include "models/glm5/config.h"
#include "models/model.h"

namespace gloam {
namespace {

constexpr std::string_view kFlash = "Glm4MoeLiteForCausalLM";
constexpr float kIndexKeyEpsilon = 1e-6F;

class Glm5 {
 public:
  explicit Glm5(const Checkpoint& checkpoint)
      : config_(Glm5Config::read(checkpoint.config())),
        model_(checkpoint, "model"),
        layers_(model_ / "layers"),
        table_((model_ / "embed_tokens").weight({config_.vocabulary, config_.hidden_size})),
        head_(head_or_table(checkpoint, table_)),
        trunk_{config_.layers, config_.has_draft_layer, config_.norm_epsilon},
        moe_(config_.moe, layers_, trunk_) {}

  bool lacks_indexer() const { return config_.indexer && !has_indexer(layers_ / 0); }
  bool has_draft_layer() const { return config_.has_draft_layer && (layers_ / config_.layers).has("eh_proj.weight"); }

  // ids -> logits, and the normalised states that the draft layer reads.
  void record_trunk(Graph& graph) {
    Value h = named(embed(graph.input_ids("input_ids", "tokens"), table_), "inputs_embeds");
    const Value angles = rotary_angles(h, config_.rope_frequencies);
    Value selection;
    for (Index index = 0; index < config_.layers; ++index) {
      const Scope layer = layers_ / index;
      const Rows rows{norm(layer / "input_layernorm", h), angles};
      // The other rows only fill the layer's cache. A selection has all the rows.
      const bool chooses_early = trunk_.narrows_in(index) && !config_.indexer;
      const Rows queries = chooses_early ? Rows{chosen_rows(rows.x), chosen_rows(angles)} : rows;
      const Latents latents = compress(layer, rows, queries);
      if (config_.indexer && config_.indexer->is_full[index] && !lacks_indexer()) {
        selection = named(select(layer, *config_.indexer, rows, rows, latents.query),
                          fmt::format("decoder.layers.{}.selection", index));
      }
      if (chooses_early) h = chosen_rows(h);
      h = h + attend(layer, latents, queries.angles, selection);
      if (trunk_.narrows_in(index)) h = chosen_rows(h);
      if (config_.is_dense[index]) {
        h = h + gated_feed_forward(layer / "mlp", norm(layer / "post_attention_layernorm", h), config_.dense_size,
                                   config_.moe.activation, Bias::kWithout);
      } else {
        h = h + moe_(index, h, /*next_is_dense=*/index + 1 < config_.layers && config_.is_dense[index + 1]);
      }
      h = named(h, fmt::format("decoder.layers.{}", index));
    }
    expect_no_more_layers(layers_, config_.layers + (config_.has_draft_layer ? 1 : 0));
    output_logits_and_states(graph, norm(model_ / "norm", h), "decoder.norm");
  }

  // The ids at t + 1, and the states at t -> logits for t + 2, and the states for a further step.
  // Every row fills the cache, but only those that the caller chooses need the rest of the layer.
  void record_draft(Graph& graph) {
    const Scope layer = layers_ / config_.layers;
    const Value e = draft_layer_input(graph, layer, table_, config_.norm_epsilon);
    const Rows all{norm(layer / "input_layernorm", e), rotary_angles(e, config_.rope_frequencies)};
    const Rows chosen{chosen_rows(all.x), chosen_rows(all.angles)};
    const Latents latents = compress(layer, all, chosen);
    const Value selection =
        config_.indexer && has_indexer(layer) ? select(layer, *config_.indexer, all, chosen, latents.query) : Value();
    Value h = chosen_rows(e) + attend(layer, latents, chosen.angles, selection);
    h = h + moe_(config_.layers, h);
    output_logits_and_states(graph, norm(layer / "shared_head.norm", h), "draft.norm");
  }

 private:
  // A layer's normalised input, with the angles of its positions.
  struct Rows {
    Value x;
    Value angles;
  };

  // What MLA compresses a layer's input to. The last two are all that is cached.
  struct Latents {
    Value query;
    Value key_value;
    Value turned_key;  // One for all heads.
  };

  static bool has_indexer(const Scope& layer) { return layer.has("self_attn.indexer.wq_b.weight"); }

  Value norm(const Scope& module, Value x) const { return rms_norm(module, x, config_.norm_epsilon); }

  // Eight-bit inputs to the projections that make queries and keys have cost real weights a tenth in perplexity.
  static Value project(Value x, Weight weight, Precision least_precision = Precision::kInt4) {
    return linear(x, {.weight = std::move(weight), .least_precision = least_precision, .fine_inputs = true});
  }

  // The projections are recorded side by side, so that they can run as one step.
  Latents compress(const Scope& layer, Rows keys, Rows queries) const {
    const Scope module = layer / "self_attn";
    const Index turning = config_.rotated_size;
    const Value q = project(queries.x, (module / "q_a_proj").weight({config_.query_rank, config_.hidden_size}));
    const auto [k_latent, k_turning] =
        split_heads((module / "kv_a_proj_with_mqa").weight({config_.latent_size + turning, config_.hidden_size}), 1,
                    config_.latent_size);
    const Value c = project(keys.x, k_latent);
    const Value p = project(keys.x, k_turning);
    return {norm(module / "q_a_layernorm", q), norm(module / "kv_a_layernorm", c),
            rope(p, keys.angles, turning, Pairing::kAdjacent)};
  }

  Value select(const Scope& layer, const IndexerConfig& indexer, Rows keys, Rows queries, Value low_rank) const {
    const Scope module = layer / "self_attn.indexer";
    const auto score_part = [&](const char* name, Value x, Index outputs) {
      return project(x, (module / name).weight({outputs, x.channels()}), Precision::kInt8);
    };
    const Index size = indexer.head_size;
    const Scope key_norm = module / "k_norm";
    const Value k =
        layer_norm(score_part("wk", keys.x, size), key_norm.weight({size}), key_norm.bias(size), kIndexKeyEpsilon);
    const Value u = score_part("wq_b", low_rank, indexer.heads * size);
    const Value m = score_part("weights_proj", queries.x, indexer.heads);
    const Value turned_k = rope(k, keys.angles, size, Pairing::kAdjacent);
    return select_keys(rope(u, queries.angles, size, Pairing::kAdjacent), m, turned_k,
                       {indexer.kept_keys, indexer.shared_between_drafts});
  }

  // For each head, Kᵀ [latent, plain] and V [value, latent]. GGUF files have them apart already.
  std::pair<Weight, Weight> latent_maps(const Scope& module) const {
    const Index heads = config_.heads;
    if (!module.has("kv_b_proj.weight") && module.has("k_b_proj.weight")) {
      Weight keys = (module / "k_b_proj").weight({heads * config_.latent_size, config_.plain_size});
      return {std::move(keys), (module / "v_b_proj").weight({heads * config_.value_size, config_.latent_size})};
    }
    const Weight both =
        (module / "kv_b_proj").weight({heads * (config_.plain_size + config_.value_size), config_.latent_size});
    auto [keys, values] = split_heads(both, heads, config_.plain_size);
    return {transpose_heads(keys, heads), std::move(values)};
  }

  // The absorbed form: queries are carried into the latent space, so the cache is never expanded.
  Value attend(const Scope& layer, Latents latents, Value query_angles, Value selection) const {
    const Scope module = layer / "self_attn";
    const Index heads = config_.heads;
    const Index turning = config_.rotated_size;
    const Index head_size = config_.plain_size + turning;
    const auto [q_plain, q_turning] =
        split_heads((module / "q_b_proj").weight({heads * head_size, config_.query_rank}), heads, config_.plain_size);
    const auto [into_latent, out_of_latent] = latent_maps(module);

    Value qn = project(latents.query, q_plain);
    Value qp = project(latents.query, q_turning);
    qn = linear(qn, {.weight = into_latent, .least_precision = Precision::kInt8, .heads = heads});
    qp = rope(qp, query_angles, turning, Pairing::kAdjacent);
    const Value mixed = latent_attention(qn, qp, latents.key_value, latents.turned_key, selection,
                                         1 / std::sqrt(static_cast<float>(head_size)));
    const Value o = linear(mixed, {.weight = out_of_latent, .heads = heads});
    return linear(module / "o_proj", o, config_.hidden_size, Bias::kWithout);
  }

  void output_logits_and_states(Graph& graph, Value states, const char* name) const {
    graph.output("logits", language_model_head(states, head_));
    graph.output(name, states);
  }

  Glm5Config config_;
  Scope model_;
  Scope layers_;
  Weight table_;
  Weight head_;
  Trunk trunk_;
  MoeBlocks moe_;
};

void read_facts(const ModelFiles& files, ModelFacts& facts) {
  const Glm5Config config = Glm5Config::read(files.config());
  facts.vocabulary = config.vocabulary;
  facts.context = config.context;
  if (facts.architecture != kFlash) return;
  facts.chat.format = "glm-4.7";
  facts.chat.format_is_guess = false;
}

void record(ModelFiles& files, Model& model) {
  const Checkpoint& checkpoint = files.checkpoint();
  Glm5 glm(checkpoint);
  glm.record_trunk(model.add_graph(kDecoderGraph));
  if (glm.has_draft_layer()) glm.record_draft(model.add_graph(kDraftGraph));
  if (glm.lacks_indexer()) {
    model.warnings.push_back(fmt::format(
        "{} has no indexer tensors, so attention is dense: long prompts are slower, and their answers differ a little. "
        "`gloam convert` keeps them",
        checkpoint.path().string()));
  }
}

}  // namespace

Family glm5_family() {
  // Colibri's containers come without a template.
  ChatDefaults chat = glm_chat_defaults();
  chat.format = "glm-5.2";
  chat.format_is_guess = true;
  return {.name = "GLM-5",
          .architectures = {{"GlmMoeDsaForCausalLM", "glm_moe_dsa"}, {kFlash, "glm4_moe_lite"}},
          .facts = {.task = Task::kChat, .graphs = {{kDecoderGraph}, {kDraftGraph}}, .has_experts = true, .chat = chat},
          .read_facts = read_facts,
          .record = record,
          .gguf = glm5_gguf()};
}

}  // namespace gloam
