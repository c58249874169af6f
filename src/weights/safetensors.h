// The safetensors format: an 8-byte length, a JSON header, then the tensors' bytes.
#pragma once

#include <map>

#include "weights/stored_tensor.h"

namespace gloam {

// Reads and checks a file's header.
std::vector<StoredTensor> read_safetensors(const fs::path& path);

// The start of a file that holds these tensors in this order. Each is given its offset in that file.
std::string lay_out_safetensors(std::span<StoredTensor> tensors);

// Writes each matrix as an F32 tensor of rank two.
void write_safetensors(const fs::path& path, const std::map<std::string, Matrix>& matrices);

}  // namespace gloam
