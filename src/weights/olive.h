// Matrices that Microsoft's Olive has quantized: bytes of codes, scales, and zero points unless they are symmetric.
#pragma once

#include <map>
#include <optional>

#include "base/json.h"
#include "weights/weight.h"

namespace gloam {

// Throws, naming the method, if the config says that something else has quantized the weights.
void expect_known_quantization(const Json& config);

// The codes that stand in for the tensor `name`, under either of Olive's spellings.
const StoredTensor* find_olive_codes(const std::map<std::string, StoredTensor>& tensors, const std::string& name);

// The tensors' shapes give the bits and the groups, so the config's overrides need no reading.
Weight olive_weight(const std::map<std::string, StoredTensor>& tensors, const std::string& name, Index rows,
                    Index columns);

}  // namespace gloam
