// Colibri's container: which of its files each tensor goes into, and in what form.
#pragma once

#include <functional>
#include <optional>

#include "base/thread_pool.h"
#include "weights/checkpoint.h"

namespace gloam {

struct Conversion {
  const StoredTensor* source;
  Encoding encoding;  // F32, int4 or int8.

  Index rows() const { return source->count / encoding.columns; }
  Index bytes() const { return rows() * (encoding.row_bytes() + encoding.scales_per_row() * 4); }
};

// By the name of the file that they go into.
using ContainerPlan = std::map<std::string, std::vector<Conversion>>;

// For a tensor from the source's `shard`-th file, in order of name. Nothing if the container leaves it out.
std::optional<std::string> container_file_for(const std::string& tensor, Index shard, const Json& config);

Conversion conversion_of(const StoredTensor& tensor, const Json& config);

// Of all its tensors. The plan points into the checkpoint.
ContainerPlan plan_container(const Checkpoint& checkpoint);

void write_container_file(const Checkpoint& checkpoint, std::span<const Conversion> conversions, const fs::path& path,
                          ThreadPool& pool, const std::function<void(Index bytes)>& on_progress);

}  // namespace gloam
