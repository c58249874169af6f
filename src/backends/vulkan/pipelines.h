// The shaders, specialised and compiled for one device when each is first used.
#pragma once

#include <array>
#include <map>

#include "backends/vulkan/gpu.h"
#include "base/file.h"

namespace gloam::vulkan {

// Each is a file in shaders/.
enum class Shader : std::uint8_t {
  kAttention,
  kElements,
  kListPicks,
  kMatmulCooperative,
  kMatmulIntegers,
  kMatmulNarrow,
  kMatmulTiles,
  kMatmulVectors,
  kMergeSpans,
  kNorm,
  kRouter,
  kScoreKeys,
  kSelectKeys,
  kStoreKeys,
};

inline constexpr std::uint32_t kInputBindings = 6;  // The output's follows them.
inline constexpr std::uint32_t kPushConstantBytes = 128;

// A number, as a shader takes it.
struct Word {
  Word() = default;
  template <class Number>
    requires std::integral<Number> || std::is_enum_v<Number>
  Word(Number number) : bits(static_cast<std::uint32_t>(number)) {}
  Word(float number) : bits(std::bit_cast<std::uint32_t>(number)) {}

  auto operator<=>(const Word&) const = default;

  std::uint32_t bits = 0;
};

struct Kernel {
  Shader shader;
  std::array<Word, 8> constants;  // By their constant_id.

  auto operator<=>(const Kernel&) const = default;
};

class Pipelines {
 public:
  // What the driver compiles is kept in that folder for the next start, unless the folder's path is empty.
  Pipelines(const Gpu& gpu, const fs::path& cache_folder);
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;
  ~Pipelines();

  VkPipelineLayout layout() const { return layout_.handle; }
  VkPipeline of(const Kernel& kernel);

 private:
  VkPipeline compile(const Kernel& kernel) const;
  void save_cache() const;

  const Gpu& gpu_;
  fs::path cache_file_;
  std::size_t saved_hash_ = 0;
  Owned<VkDescriptorSetLayout, &Loader::vkDestroyDescriptorSetLayout> bindings_;
  Owned<VkPipelineLayout, &Loader::vkDestroyPipelineLayout> layout_;
  Owned<VkPipelineCache, &Loader::vkDestroyPipelineCache> cache_;
  std::map<Kernel, VkPipeline> compiled_;
};

}  // namespace gloam::vulkan
