#include "runtime/package/structure.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

namespace gloam {
namespace {

// Each record's fields, as name:type. A "!" marks a field that is required, and "@n" one that came with v1.n. A field
// without a type is not looked into. A type is a record, "text", "id", "flag", a choice "a|b", a list "[type" or a
// map "{type". A record with a "kind" has a line for each.
const std::map<std::string_view, std::string_view> kRecords = {
    {"root",
     "schema_version pipeline!:pipeline package:package profiles:{profile generation model:model "
     "preprocessing:preprocessing required_capabilities:[text adapters hardware_requirements quantization speculative"},
    {"model", "attention io max_sequence_length:id mixture_of_experts runtime_configurable sharding vocab_size:id"},
    {"preprocessing", "audio image video@1"},
    {"package", "tokenizer:tokenizer constraint_languages"},
    {"tokenizer", "algorithm:text vocab_size:id byte_level:flag artifacts:[artifact special_tokens@2:tokens"},
    {"artifact", "location!:text"},
    {"tokens",
     "eos_token_id:[id pad_token_id:id bos_token_id:id sep_token_id:id decoder_start_token_id:id "
     "image_token_id:id video_token_id:id audio_token_id:id vision_start_token_id:id"},
    {"profile",
     "kind!:text version!:text decoding:decoding outputs:{text pooling requirement generation_affecting:flag "
     "batch_invariance"},
    {"decoding", "kind!:text blank_id:id class_axis!:id time_axis!:id collapse_repeats:flag lengths:text vocabulary"},
    {"pipeline", "workflow!:workflow"},
    {"workflow",
     "manifest!:manifest components!:{component steps!:[step inputs:{input outputs:{output state:{cell serving:serving "
     "effects"},
    {"manifest", "capabilities:[text adapter_abis:{text"},
    {"tensor", "dtype!:text rank:id shape batch_layout:layout optional:flag padding@1"},
    {"layout",
     "kind!:shared|request_aligned|request_expanded|token_packed|runtime_sequence_state axis:id factor:id offsets "
     "owner levels@1"},
    {"input",
     "contract!:tensor role!:role source!:source required:flag default present_as:text externally_suppliable:flag"},
    {"role opaque", ""},
    {"role runtime",
     "version!:text role!:prompt_text|prompt_tokens|negative_prompt_text|negative_prompt_tokens|media|"
     "max_iterations|max_output_tokens|eos_token_ids|eos_token_lengths|seed|guidance_scale|width|height|"
     "denoising_strength|sampling_temperature|sampling_top_k|sampling_top_p|sampling_min_p|constraint|"
     "session_id|row_selection|adapter_segments|adapter_counts|adapter_scales|adapter_active"},
    {"source request", ""},
    {"source literal", ""},
    {"source application", "name!:text"},
    {"source artifact", "path!:text"},
    {"output",
     "contract!:tensor role!:tokens|text|image|audio|video|tensor|event stage!:pre_adapter|post_adapter media "
     "value_range"},
    {"component",
     "implementation!:implementation ports:ports contract:contract effects:[text application_overridable:flag "
     "cache_affects_state row_scope batch_capacity@1"},
    {"implementation onnx", "artifact!:text"},
    {"implementation binding", ""},
    {"implementation adapter", "abi!:text version!:text artifact:text"},
    {"ports",
     "inputs:{tensor outputs:{tensor roles:{token_ids|inputs_embeds|attention_mask|position_ids|logits|"
     "hidden_states|encoder_hidden_states|audio_features"},
    {"contract", "id!:text version!:text bindings:{text parameters equivalence"},
    {"cell",
     "contract!:tensor scope!:invocation|session initializer!:text recurrence!:recurrence class "
     "management:workflow|runtime|external release_boundary service_group:text session"},
    {"recurrence invariant", ""},
    {"recurrence bounded", "axis!:id max!:text"},
    {"recurrence growing", "axis!:id increment!:text max!:text"},
    {"serving", "active!:text done!:text accepted_len:text state_service!:service"},
    {"service", "groups:{group"},
    {"group",
     "kind!:text layout!:text sequence_axis:id ports:{{alias aliasing capabilities checkpoint logical_lengths reuse "
     "total_length update"},
    {"alias", "input!:text output:text role:key|value|combined layer:id access"},
    {"step invoke", "component!:text inputs:{text outputs:{text"},
    {"step emit", "value!:text output!:text mode!:replace|append|event when:text valid_length:text axis:id"},
    {"step sequence", "steps!:[step"},
    {"step branch", "predicate!:text cases!:{step default:step outputs:{merge"},
    {"step loop",
     "setup:[step steps!:[step continue_when!:text max_iterations!:text termination:predicate|generation_eos "
     "iteration:iteration carried:[carry"},
    {"merge", "cases!:{text default:text"},
    {"iteration", "value!:text contract!:tensor"},
    {"carry", "cell!:text next!:text initial:text"},
};

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

class StructureCheck {
 public:
  explicit StructureCheck(int minor_version) : minor_version_(minor_version) {}

  void check(const Json& value, std::string_view type) {
    if (type.starts_with('[')) {
      for (const Json& item : value.items()) check(item, type.substr(1));
    } else if (type.starts_with('{')) {
      value.for_each_member([&](const std::string& /*key*/, const Json& member) { check(member, type.substr(1)); });
    } else if (type == "text") {
      value.string();
    } else if (type == "id") {
      value.integer(0, std::numeric_limits<std::uint32_t>::max());
    } else if (type == "flag") {
      value.boolean();
    } else if (type.find('|') != std::string_view::npos) {
      if (std::ranges::count(split(type, '|'), value.string()) == 0)
        value.reject(fmt::format("is {:?}, which is none of {}", value.string(), type));
    } else if (kRecords.contains(type)) {
      check_record(value, kRecords.at(type), /*has_kinds=*/false);
      if (type == "tensor") check_tensor(value);
    } else {
      const auto record = kRecords.find(fmt::format("{} {}", type, value["kind"].string()));
      if (record == kRecords.end())
        value["kind"].reject(fmt::format("is {:?}, which is no kind of {}", value["kind"].string(), type));
      check_record(value, record->second, /*has_kinds=*/true);
    }
  }

  std::optional<Dialect> dialect;

 private:
  void check_record(const Json& record, std::string_view fields, bool has_kinds) {
    std::vector<std::string_view> known;
    if (has_kinds) known.emplace_back("kind");
    for (const std::string_view field : split(fields, ' '))
      known.push_back(field.substr(0, field.find_first_of("!@:")));
    record.for_each_member([&](const std::string& key, const Json& member) {
      if (std::ranges::count(known, key) == 0) member.reject("is an unknown field");
    });
    for (const std::string_view field : split(fields, ' ')) {
      const Json member = record[field.substr(0, field.find_first_of("!@:"))];
      if (!member && field.find('!') != std::string_view::npos) member.reject("is missing");
      if (!member) continue;
      if (const std::size_t at = field.find('@');
          at != std::string_view::npos && field[at + 1] - '0' > minor_version_) {
        member.reject(fmt::format("needs schema_version v1.{}", field[at + 1]));
      }
      if (const std::size_t colon = field.find(':'); colon != std::string_view::npos)
        check(member, field.substr(colon + 1));
    }
  }

  void check_tensor(const Json& tensor) {
    const Dialect own = tensor["rank"] ? Dialect::kFirst : Dialect::kLater;
    if (dialect.value_or(own) != own) tensor.reject("mixes the dialects: either every tensor has a rank, or none has");
    dialect = own;
    if (own == Dialect::kLater && !tensor["shape"]) tensor["shape"].reject("is missing");
    const std::vector<Json> shape = tensor["shape"].items();
    for (const Json& extent : shape) check(extent, extent.is_string() ? "text" : "id");
    if (tensor["rank"] && tensor["shape"] && tensor["rank"].number() != static_cast<double>(shape.size())) {
      tensor["rank"].reject("is not the length of the shape");
    }
  }

  int minor_version_;
};

}  // namespace

int minor_version_of(const Json& metadata) {
  const Json version = metadata["schema_version"];
  if (version && !version.is_string()) version.reject("should be a string, such as \"v1.2\"; put it in quotes");
  std::string text = version.string_or("1");
  if (text.starts_with('v')) text.erase(0, 1);
  for (int minor = 0; minor <= kTokenFactsVersion; ++minor) {
    if (text == "1" || text == fmt::format("1.{}", minor)) return minor;
  }
  version.reject(fmt::format("is {:?}, but gloam reads v1.0 to v1.{}", version.string(), kTokenFactsVersion));
}

MetadataForm check_structure(const Json& metadata) {
  const int minor_version = minor_version_of(metadata);
  StructureCheck structure(minor_version);
  structure.check(metadata, "root");
  const Json capabilities = metadata["pipeline"]["workflow"]["manifest"]["capabilities"];
  if (capabilities && structure.dialect == Dialect::kLater)
    capabilities.reject("is an unknown field where tensors have no rank");
  return {minor_version, structure.dialect.value_or(capabilities ? Dialect::kFirst : Dialect::kLater)};
}

}  // namespace gloam
