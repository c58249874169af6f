// An ONNX package, ours or another exporter's, opened and validated.
#pragma once

#include <map>
#include <optional>

#include "base/json.h"
#include "models/facts.h"
#include "runtime/package/package_files.h"

namespace gloam {

bool is_package(const fs::path& folder);

class Package {
 public:
  // Throws unless the package is valid.
  explicit Package(const fs::path& folder);

  const fs::path& folder() const { return files_.folder(); }
  // Such as "v1.2, later dialect".
  const std::string& format() const { return format_; }
  // "generation", "ctc" or "logits only". Empty if no workflow or genai_config.json says.
  const std::string& purpose() const { return purpose_; }
  // By the names that v1.2 gives them.
  const std::map<std::string, Tokens>& special_tokens() const { return special_tokens_; }
  const std::string& eos_source() const { return eos_source_; }
  // Whether a request can give an EOS list, which then replaces the package's.
  bool takes_request_eos() const { return takes_request_eos_; }

  // Throws unless it is a Llama, a Whisper or a GLM-ASR that gloam can drive.
  ModelFacts facts();

 private:
  void read_workflow_package(const Json& metadata);
  void read_token_facts(const Json& metadata, bool needs_eos);
  void read_genai_config();
  void read_eos_from_side_files();
  std::optional<TokenId> id_in_tokenizer(std::string_view spelling) const;
  void add_tokens(const std::string& name, const Json& ids);

  PackageFiles files_;
  std::string format_;
  std::string purpose_;
  std::map<std::string, Tokens> special_tokens_;
  std::string eos_source_;
  bool takes_request_eos_ = false;
  Index context_ = 0;
};

}  // namespace gloam
