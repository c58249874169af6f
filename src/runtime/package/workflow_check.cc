#include "runtime/package/workflow_check.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace gloam {
namespace {

constexpr int kMaxScopes = 200;
constexpr Index kAnyExtent = -1;

// What is known of a value. An empty type, or no shape, fits any.
struct Contract {
  std::string type;
  std::optional<std::vector<Index>> shape;
  bool follows_requests = false;  // It has a row for each request, on axis 0.

  bool fits(const Contract& other) const {
    const auto same = [](Index a, Index b) { return a == b || a == kAnyExtent || b == kAnyExtent; };
    return (type.empty() || other.type.empty() || type == other.type) &&
           (!shape || !other.shape || std::ranges::equal(*shape, *other.shape, same));
  }
  std::string describe() const { return fmt::format("{} {}", type, shape.value_or(std::vector<Index>())); }
};

Contract contract_of(const Json& tensor) {
  static const std::map<std::string, std::string> kAliases = {
      {"fp32", "float32"}, {"fp16", "float16"}, {"bf16", "bfloat16"}};
  const std::string type = tensor["dtype"].string();
  std::vector<Index> shape;
  if (!tensor["shape"]) shape.assign(tensor["rank"].integer(0, 64), kAnyExtent);
  for (const Json& extent : tensor["shape"].items())
    shape.push_back(extent.is_string() ? kAnyExtent : static_cast<Index>(extent.number()));
  const Json layout = tensor["batch_layout"];
  return {kAliases.contains(type) ? kAliases.at(type) : type, shape,
          layout["kind"].string_or("") == "request_aligned" && layout["axis"].number_or(-1) == 0};
}

Contract contract_of(const onnx::Port& port) {
  Contract contract{std::string(name_of(port.type))};
  if (port.shape.empty()) return contract;
  contract.shape.emplace();
  for (const onnx::Extent& extent : port.shape) {
    contract.shape->push_back(std::holds_alternative<Index>(extent) ? std::get<Index>(extent) : kAnyExtent);
  }
  return contract;
}

class WorkflowCheck {
 public:
  WorkflowCheck(Json workflow, MetadataForm form, PackageFiles& files)
      : workflow_(std::move(workflow)), form_(form), files_(files) {}

  bool run() {
    workflow_["inputs"].for_each_member([&](const std::string& name, const Json& input) { check_input(name, input); });
    workflow_["components"].for_each_member([&](const std::string& /*name*/, const Json& component) {
      if (const Json artifact = component["implementation"]["artifact"]) files_.resolve(artifact.string());
    });
    check_steps(workflow_["steps"]);
    check_serving(workflow_["serving"]);
    if (form_.dialect == Dialect::kFirst) check_capabilities();
    return generates_;
  }

 private:
  void check_input(const std::string& name, const Json& input) {
    const bool retired = form_.minor_version >= kTokenFactsVersion || form_.dialect == Dialect::kLater;
    if (retired && (name == "package.eos_ids" || name == "package.eos_token_ids")) {
      input.reject("is a retired EOS literal; the ids belong under package.tokenizer.special_tokens.eos_token_id");
    }
    const std::string source = input["source"]["kind"].string();
    const std::string role = input["role"]["role"].string_or("");
    const bool required = input["required"].boolean_or(true);
    if (source == "request" && role.empty())
      input["role"].reject("should be a runtime role, since the request supplies it");
    if (source == "artifact") files_.resolve(input["source"]["path"].string());
    if (role.starts_with("eos_token_") && (source != "request" || !required || input["default"])) {
      input.reject(
          "should come from the request, be required and have no default: the package's list stands in for it");
    }
    if (!required && !input["default"] && !input["present_as"])
      input.reject("is optional, but has no default or present_as");
    define(name, contract_of(input["contract"]), input);
    if (input["present_as"]) visible_[input["present_as"].string()] = {};
  }

  void define(const std::string& name, Contract contract, const Json& place) {
    if (!defined_.insert(name).second) place.reject(fmt::format("defines {:?} a second time", name));
    visible_[name] = std::move(contract);
  }

  // `reference` holds a value's name, or is absent.
  void use(const Json& reference, const Contract& wanted = {}) const {
    if (!reference) return;
    const auto found = visible_.find(reference.string());
    if (found == visible_.end()) reference.reject(fmt::format("uses {:?} before it is defined", reference.string()));
    if (found->second.fits(wanted)) return;
    reference.reject(fmt::format("gives {:?}, which is {}, where {} is needed", reference.string(),
                                 found->second.describe(), wanted.describe()));
  }

  Json declared(const char* section, const Json& reference) const {
    Json entry = workflow_[section][reference.string()];
    if (!entry)
      reference.reject(fmt::format("names {:?}, which is not among the workflow's {}", reference.string(), section));
    return entry;
  }

  void check_steps(const Json& steps) {
    for (const Json& step : steps.items()) check_step(step);
  }

  void check_step(const Json& step) {
    const std::string kind = step["kind"].string();
    if (kind == "sequence") check_steps(step["steps"]);
    if (kind == "invoke") check_invoke(step);
    if (kind == "loop") check_loop(step);
    if (kind == "branch") check_branch(step);
    if (kind != "emit") return;
    used_.insert(step["valid_length"] ? "emit_valid_length" : "typed_emit");
    use(step["value"], {contract_of(declared("outputs", step["output"])["contract"]).type});
    use(step["when"], {"bool"});
    use(step["valid_length"]);
  }

  void check_invoke(const Json& step) {
    const Json component = declared("components", step["component"]);
    const std::string contract = component["contract"]["id"].string_or("");
    stops_ += static_cast<int>(contract == "onnx-genai.token-policy" || contract == "onnx-genai.termination-predicate");
    // A graph is the authority on its own ports. One in protobuf's text form is taken at the metadata's word.
    const std::string artifact = component["implementation"]["artifact"].string_or("");
    const onnx::Interface* graph = artifact.ends_with(".onnx") ? &files_.graph(artifact) : nullptr;
    const auto port_contract = [&](bool input, const std::string& name, const Json& place) {
      const Json stated = component["ports"][input ? "inputs" : "outputs"][name];
      if (graph == nullptr) return stated ? contract_of(stated) : Contract();
      const onnx::Port* port = input ? graph->input(name) : graph->output(name);
      if (port == nullptr) place.reject(fmt::format("is no port of {}", artifact));
      if (stated && !contract_of(stated).fits(contract_of(*port)))
        stated.reject(fmt::format("contradicts {}", artifact));
      return stated ? contract_of(stated) : contract_of(*port);
    };
    step["inputs"].for_each_member(
        [&](const std::string& name, const Json& value) { use(value, port_contract(true, name, value)); });
    step["outputs"].for_each_member([&](const std::string& name, const Json& value) {
      define(value.string(), port_contract(false, name, value), value);
    });
  }

  // Returns what is visible outside it.
  std::map<std::string, Contract> open_scope(const Json& place) {
    if (++scopes_ > kMaxScopes) place.reject(fmt::format("makes more than {} loops and cases", kMaxScopes));
    return visible_;
  }

  void check_loop(const Json& loop) {
    used_.insert("nested_control_flow");
    check_steps(loop["setup"]);
    const std::vector<Json> carried = loop["carried"].items();
    for (const Json& carry : carried) {
      const Json cell = declared("state", carry["cell"]);
      use(carry["initial"].otherwise(cell["initializer"]), contract_of(cell["contract"]));
      use(cell["recurrence"]["max"]);
      if (cell["recurrence"]["kind"].string() == "bounded") used_.insert("bounded_state_recurrence");
    }
    for (const Json& carry : carried)
      visible_[carry["cell"].string()] = contract_of(declared("state", carry["cell"])["contract"]);
    use(loop["max_iterations"]);
    use(loop["continue_when"], {"bool"});
    const auto outside = open_scope(loop);
    if (const Json iteration = loop["iteration"]) {
      used_.insert("loop_induction_values");
      define(iteration["value"].string(), contract_of(iteration["contract"]), iteration);
    }
    const int stops_before = stops_;
    check_steps(loop["steps"]);
    for (const Json& carry : carried) use(carry["next"], visible_.at(carry["cell"].string()));
    visible_ = outside;
    if (loop["termination"].string_or("") != "generation_eos") return;
    generates_ = true;
    if (stops_ == stops_before && form_.minor_version >= kTokenFactsVersion) {
      loop.reject("claims to stop on EOS, but invokes no onnx-genai.token-policy or onnx-genai.termination-predicate");
    }
  }

  void check_branch(const Json& branch) {
    used_.insert("nested_control_flow");
    use(branch["predicate"]);
    const auto check_case = [&](const Json& step, const auto& result_of) {
      const auto outside = open_scope(step);
      check_step(step);
      branch["outputs"].for_each_member([&](const std::string& /*name*/, const Json& merge) { use(result_of(merge)); });
      visible_ = outside;
    };
    branch["cases"].for_each_member([&](const std::string& key, const Json& step) {
      check_case(step, [&](const Json& merge) { return merge["cases"][key]; });
    });
    if (branch["default"]) check_case(branch["default"], [](const Json& merge) { return merge["default"]; });
    branch["outputs"].for_each_member([&](const std::string& name, const Json& merge) { define(name, {}, merge); });
  }

  void check_serving(const Json& serving) {
    if (!serving) return;
    used_.insert("serving_service_contract");
    serving["state_service"]["groups"].for_each_member([&](const std::string& /*name*/, const Json& /*group*/) {
      if (!serving["accepted_len"]) serving["accepted_len"].reject("is needed where there are state groups");
    });
    use(serving["accepted_len"]);
    for (const char* flag : {"active", "done"}) {
      use(serving[flag], {"bool"});
      if (!visible_.at(serving[flag].string()).follows_requests)
        serving[flag].reject("should be request_aligned on axis 0");
    }
  }

  void check_capabilities() {
    const Json capabilities = workflow_["manifest"]["capabilities"];
    for (const Json& listed : capabilities.items()) used_.erase(listed.string());
    if (!used_.empty())
      capabilities.reject(fmt::format("should list {}, which the workflow uses", fmt::join(used_, ", ")));
  }

  Json workflow_;
  MetadataForm form_;
  PackageFiles& files_;
  std::set<std::string> defined_;
  std::map<std::string, Contract> visible_;
  std::set<std::string> used_ = {"workflow_ssa"};  // Capabilities.
  int scopes_ = 0;
  int stops_ = 0;
  bool generates_ = false;
};

}  // namespace

bool check_workflow(const Json& workflow, MetadataForm form, PackageFiles& files) {
  return WorkflowCheck(workflow, form, files).run();
}

}  // namespace gloam
