// The fields that inference_metadata.yaml may have, in each version up to 1.2 and in both dialects.
#pragma once

#include "base/json.h"

namespace gloam {

// The first dialect gives each tensor a rank and lists the workflow's capabilities. The later one does neither.
enum class Dialect : std::uint8_t { kFirst, kLater };

struct MetadataForm {
  int minor_version = 0;
  Dialect dialect = Dialect::kLater;
};

inline constexpr int kTokenFactsVersion = 2;

// The x of v1.x. Throws for a version that gloam does not know.
int minor_version_of(const Json& metadata);

// Throws for the version first, and then for a field that is unknown, missing, too new or of the wrong type.
MetadataForm check_structure(const Json& metadata);

}  // namespace gloam
