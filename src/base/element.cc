#include "base/element.h"

#include <algorithm>
#include <array>

namespace gloam {
namespace {

constexpr std::array<std::string_view, 5> kPrecisionNames = {"int4", "int8", "bf16", "f16", "f32"};

}  // namespace

std::string_view name_of(Precision precision) { return kPrecisionNames.at(static_cast<std::size_t>(precision)); }

std::optional<Precision> precision_named(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end()) return std::nullopt;
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

}  // namespace gloam
