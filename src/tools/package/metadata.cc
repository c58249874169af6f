#include "tools/package/metadata.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "onnx/lowering.h"

namespace gloam {
namespace {

using onnx::Port;
using onnx::Type;

// Port names, and the workflow's values that they are bound to.
using Bindings = std::map<std::string, std::string>;

Document contract_of(const Port& port) {
  Document contract = {{"dtype", name_of(port.type)}, {"shape", Document::array()}};
  for (const onnx::Extent& extent : port.shape)
    std::visit([&](const auto& size) { contract["shape"].push_back(size); }, extent);
  if (port.shape[0] == onnx::Extent("batch")) contract["batch_layout"] = {{"kind", "request_aligned"}, {"axis", 0}};
  return contract;
}

Document contract_of(Type type, std::vector<onnx::Extent> shape) { return contract_of({"", type, std::move(shape)}); }

Document component_of(const std::string& name, const Component& component) {
  Document entry = {{"implementation", {{"kind", "onnx"}, {"artifact", component.file.string()}}}};
  Document& ports = entry["ports"];
  for (const Port& port : component.interface.inputs) ports["inputs"][port.name] = contract_of(port);
  for (const Port& port : component.interface.outputs) ports["outputs"][port.name] = contract_of(port);
  if (name == "decoder") {
    for (const std::string role : {"inputs_embeds", "attention_mask", "position_ids", "encoder_hidden_states"}) {
      if (ports["inputs"].contains(role)) ports["roles"][role] = role;
    }
    if (const Port& first = component.interface.inputs[0]; first.type == Type::kI64)
      ports["roles"][first.name] = "token_ids";
    ports["roles"]["logits"] = "logits";
  }
  if (name == "termination") {
    Document bindings;
    for (const char* side : {"inputs", "outputs"}) {
      for (const auto& [port, contract] : ports[side].items()) bindings[port] = port;
    }
    entry["contract"] = {{"id", "onnx-genai.termination-predicate"},
                         {"version", "2"},
                         {"bindings", bindings},
                         {"parameters", {{"batching", "per_row"}, {"inactive_rows", "preserve"}}}};
  }
  return entry;
}

// Runs the prompt, and then for each token: samples, tests for the end, emits, and runs the token.
class WorkflowWriter {
 public:
  WorkflowWriter(const ModelFacts& facts, const Components& components) : facts_(facts), components_(components) {
    for (const Port& port : components.at("decoder").interface.inputs) {
      if (port.name.starts_with(onnx::kPast)) caches_.push_back(port);
    }
  }

  Document write() {
    workflow_["manifest"] = Document::object();
    declare_inputs();
    workflow_["outputs"]["tokens"] = {
        {"contract", contract_of(Type::kI64, {"batch", "generated"})}, {"role", "tokens"}, {"stage", "pre_adapter"}};
    for (const auto& [name, component] : components_) workflow_["components"][name] = component_of(name, component);
    Document loop = {{"kind", "loop"},
                     {"setup", setup()},
                     {"steps", body()},
                     {"continue_when", "active"},
                     {"max_iterations", "request.max_tokens"},
                     {"termination", "generation_eos"},
                     {"iteration", {{"value", "iteration"}, {"contract", contract_of(Type::kI64, {1})}}}};
    declare_state(loop["carried"]);
    workflow_["steps"].push_back(loop);
    return workflow_;
  }

 private:
  std::string encoder() const { return components_.contains("audio_encoder") ? "audio_encoder" : "encoder"; }

  void declare_inputs() {
    const auto add = [&](const std::string& name, const Document& contract, const Document& role,
                         const Document& source, const Document& fallback) {
      Document& input = workflow_["inputs"][name] = {
          {"contract", contract}, {"role", role}, {"source", source}, {"required", fallback.is_null()}};
      if (!fallback.is_null()) input["default"] = fallback;
    };
    const auto requested = [&](const std::string& name, const char* role, const Document& contract,
                               const Document& fallback = {}) {
      add("request." + name, contract, {{"kind", "runtime"}, {"version", "1.0"}, {"role", role}}, {{"kind", "request"}},
          fallback);
    };
    requested("input_ids", "prompt_tokens", contract_of(Type::kI64, {"batch", "prompt"}));
    requested("max_tokens", "max_output_tokens", contract_of(Type::kI64, {1}));
    // With no default: the runtime fills them from the package's token facts, unless the request has its own.
    requested("eos_ids", "eos_token_ids", contract_of(Type::kI64, {"batch", "num_eos"}));
    requested("eos_lengths", "eos_token_lengths", contract_of(Type::kI64, {"batch"}));
    requested("temperature", "sampling_temperature", contract_of(Type::kF32, {"batch"}), 0.0);
    requested("top_k", "sampling_top_k", contract_of(Type::kI64, {"batch"}), 0);
    requested("top_p", "sampling_top_p", contract_of(Type::kF32, {"batch"}), 1.0);
    requested("seed", "seed", contract_of(Type::kI64, {"batch"}), 0);
    add("package.context", contract_of(Type::kI64, {1}), {{"kind", "opaque"}}, {{"kind", "literal"}}, facts_.context);
    if (!facts_.audio) return;
    for (const Port& port : components_.at(encoder()).interface.inputs) {
      add("request." + port.name, contract_of(port), {{"kind", "opaque"}},
          {{"kind", "application"}, {"name", port.name}}, {});
    }
  }

  // Takes from `values` those that the component has a port for. Its outputs become "<prefix>.<port>".
  void invoke(Document& steps, const std::string& name, const Bindings& values, const std::string& prefix) const {
    Document step = {{"kind", "invoke"}, {"component", name}};
    const onnx::Interface& interface = components_.at(name).interface;
    for (const Port& port : interface.inputs) step["inputs"][port.name] = values.at(port.name);
    for (const Port& port : interface.outputs) step["outputs"][port.name] = fmt::format("{}.{}", prefix, port.name);
    steps.push_back(step);
  }

  // From "input_ids" to "<prefix>.last", the logits of the next token.
  void run_model(Document& steps, Bindings values, const std::string& prefix) const {
    values["decoder_input_ids"] = values.at("input_ids");
    values["encoder_hidden_states"] = "heard.encoder_hidden_states";
    values["inputs_embeds"] = prefix + ".inputs_embeds";
    if (components_.contains("embedding")) invoke(steps, "embedding", values, prefix);
    invoke(steps, "decoder", values, prefix);
    invoke(steps, "last_logits", {{"logits", prefix + ".logits"}}, prefix);
  }

  Document setup() const {
    Document steps;
    if (facts_.audio) {
      invoke(steps, encoder(),
             {{"input_features", "request.input_features"}, {"input_features_mask", "request.input_features_mask"}},
             "heard");
    }
    invoke(steps, "start", {{"input_ids", "request.input_ids"}, {"max_tokens", "request.max_tokens"}}, "start");
    Bindings values = {{"input_ids", "request.input_ids"},
                       {"audio_features", "heard.audio_features"},
                       {"attention_mask", "start.attention_mask"},
                       {"position_ids", "start.position_ids"}};
    for (const Port& cache : caches_) values[cache.name] = "start.empty_cache";
    run_model(steps, values, "prompt");
    return steps;
  }

  Document body() const {
    Document steps;
    Bindings values = {{"logits", "logits"},       {"iteration", "iteration"},  {"active", "active"},
                       {"attention_mask", "mask"}, {"tokens", "sampled.token"}, {"max_iterations", "start.row_limits"}};
    for (const std::string name : {"temperature", "top_k", "top_p", "seed", "eos_ids", "eos_lengths"})
      values[name] = "request." + name;
    invoke(steps, "sampler", values, "sampled");
    invoke(steps, "termination", values, "tested");
    steps.push_back({{"kind", "emit"},
                     {"value", "sampled.input_ids"},
                     {"output", "tokens"},
                     {"mode", "append"},
                     {"when", "active"}});
    invoke(steps, "advance", values, "advanced");
    values = {{"input_ids", "sampled.input_ids"},
              {"audio_features", "start.no_audio"},
              {"attention_mask", "advanced.next_mask"},
              {"position_ids", "advanced.position_ids"}};
    for (const Port& cache : caches_) values[cache.name] = cache.name;
    run_model(steps, values, "step");
    return steps;
  }

  void declare_state(Document& carried) {
    const auto cell = [&](const std::string& name, const Document& contract, const std::string& first,
                          const std::string& next, int growing_axis = 0) -> Document& {
      carried.push_back({{"cell", name}, {"next", next}});
      const Document recurrence =
          growing_axis == 0 ? Document{{"kind", "invariant"}}
                            : Document{{"kind", "bounded"}, {"axis", growing_axis}, {"max", "package.context"}};
      return workflow_["state"][name] = {
                 {"contract", contract}, {"scope", "invocation"}, {"initializer", first}, {"recurrence", recurrence}};
    };
    cell("logits", contract_of(Type::kF32, {"batch", facts_.vocabulary}), "prompt.last", "step.last");
    cell("mask", contract_of(Type::kI64, {"batch", "context"}), "start.attention_mask", "advanced.next_mask", 1);
    cell("active", contract_of(Type::kBool, {"batch"}), "start.active", "tested.next_active");
    cell("done", contract_of(Type::kBool, {"batch"}), "start.done", "tested.done");
    cell("accepted_len", contract_of(Type::kI64, {"batch"}), "start.accepted_len", "advanced.accepted_len");

    Document group = {{"kind", "full_attention"}, {"sequence_axis", 2}, {"layout", "bnsh"}, {"aliasing", "forbidden"}};
    for (std::size_t index = 0; index < caches_.size(); ++index) {
      const std::string& past = caches_[index].name;
      const std::string present = std::string(onnx::kPresent) + past.substr(onnx::kPast.size());
      cell(past, contract_of(caches_[index]), "prompt." + present, "step." + present, 2)
          .update({{"management", "runtime"}, {"release_boundary", "invocation"}, {"service_group", "decoder_cache"}});
      group["ports"]["decoder"][past] = {
          {"input", past}, {"output", present}, {"role", index % 2 == 0 ? "key" : "value"}, {"layer", index / 2}};
    }
    workflow_["serving"] = {{"active", "active"}, {"done", "done"}, {"accepted_len", "accepted_len"}};
    workflow_["serving"]["state_service"]["groups"]["decoder_cache"] = group;
  }

  const ModelFacts& facts_;
  const Components& components_;
  std::vector<Port> caches_;
  Document workflow_;
};

Document tokenizer_facts(const TokenFacts& tokens, const TokenizerFiles& files) {
  Document tokenizer;
  if (files.vocabulary > 0) tokenizer = {{"algorithm", "bpe"}, {"vocab_size", files.vocabulary}, {"byte_level", true}};
  for (const std::string& name : files.names) tokenizer["artifacts"].push_back({{"location", name}});
  Document& special = tokenizer["special_tokens"] = {{"eos_token_id", tokens.eos}};
  for (const auto& [name, id] : {std::pair("bos_token_id", tokens.bos),
                                 {"pad_token_id", tokens.pad},
                                 {"decoder_start_token_id", tokens.decoder_start},
                                 {"audio_token_id", tokens.audio_placeholder}}) {
    if (id) special[name] = *id;
  }
  return tokenizer;
}

}  // namespace

Document inference_metadata(const ModelFacts& facts, const Components& components, const TokenizerFiles& tokenizer) {
  // Every package has token facts, so none can be of a version before 1.2, and nothing here needs a later one.
  Document metadata = {{"schema_version", "v1.2"}};
  metadata["model"]["max_sequence_length"] = facts.context;
  metadata["package"]["tokenizer"] = tokenizer_facts(facts.tokens, tokenizer);
  metadata["pipeline"]["workflow"] = WorkflowWriter(facts, components).write();
  return metadata;
}

}  // namespace gloam
