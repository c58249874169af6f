// The description of a state dictionary, from the pickle that torch.save writes. Nothing in it is executed: the few
// calls that such a pickle makes are recognised by name, and any other is refused.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weights/stored_tensor.h"

namespace gloam {

// A view of a storage. Its numbers count elements, and none is negative.
struct PickledTensor {
  std::string name;
  std::string storage_type;  // Such as "FloatStorage".
  std::string storage_key;
  Index offset = 0;
  Shape shape;
  Shape strides;
};

// The dictionary may be bare, or lie under "model", "state_dict" or "generator".
std::vector<PickledTensor> read_pickled_tensors(std::string_view pickle);

}  // namespace gloam
