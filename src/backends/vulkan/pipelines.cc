#include "backends/vulkan/pipelines.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"

namespace gloam::vulkan {
namespace {

constexpr Index kMostCacheBytes = Index{256} << 20;

// The build writes each as a list of numbers, in the order of Shader.
const std::vector<std::uint32_t>& spirv_of(Shader shader) {
  static const std::vector<std::vector<std::uint32_t>> kAll = {
#include "all_shaders.inc"
  };
  return kAll.at(static_cast<std::size_t>(shader));
}

std::size_t hash_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

// The file starts with a hash of the rest, since a driver may crash on a damaged cache. It is only a cache, so one
// that cannot be read counts as empty.
std::string read_cache(const fs::path& file) try {
  const std::string content = read_file(file, kMostCacheBytes);
  std::size_t hash = 0;
  const std::string data = content.substr(content.copy(reinterpret_cast<char*>(&hash), sizeof hash));
  return hash_of(data) == hash ? data : "";
} catch (const Error&) {
  return "";
}

}  // namespace

Pipelines::Pipelines(const Gpu& gpu, const fs::path& cache_folder)
    : gpu_(gpu), bindings_(gpu), layout_(gpu), cache_(gpu) {
  constexpr std::string_view kDoing = "preparing for its shaders";
  std::array<VkDescriptorSetLayoutBinding, kInputBindings + 1> bindings{};
  for (std::uint32_t index = 0; index < bindings.size(); ++index)
    bindings[index] = {index, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT};
  const VkDescriptorSetLayoutCreateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                            .flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR,
                                            .bindingCount = bindings.size(),
                                            .pBindings = bindings.data()};
  check(vk().vkCreateDescriptorSetLayout(gpu.device(), &set, nullptr, &bindings_.handle), kDoing);
  const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0, kPushConstantBytes};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .setLayoutCount = 1,
                                          .pSetLayouts = &bindings_.handle,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &constants};
  check(vk().vkCreatePipelineLayout(gpu.device(), &layout, nullptr, &layout_.handle), kDoing);

  if (!cache_folder.empty())
    cache_file_ =
        cache_folder / "vulkan" / fmt::format("{:02x}", fmt::join(gpu.adapter().properties.pipelineCacheUUID, ""));
  const std::string saved = read_cache(cache_file_);
  saved_hash_ = hash_of(saved);
  const VkPipelineCacheCreateInfo cache{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                        .initialDataSize = saved.size(),
                                        .pInitialData = saved.data()};
  check(vk().vkCreatePipelineCache(gpu.device(), &cache, nullptr, &cache_.handle), kDoing);
}

Pipelines::~Pipelines() {
  try {
    if (!cache_file_.empty()) save_cache();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next start only compiles again.
  }
  for (const auto& [kernel, pipeline] : compiled_) vk().vkDestroyPipeline(gpu_.device(), pipeline, nullptr);
}

void Pipelines::save_cache() const {
  std::size_t size = 0;
  check(vk().vkGetPipelineCacheData(gpu_.device(), cache_.handle, &size, nullptr), "saving its shaders");
  std::string data(size, '\0');
  check(vk().vkGetPipelineCacheData(gpu_.device(), cache_.handle, &size, data.data()), "saving its shaders");
  data.resize(size);
  const std::size_t hash = hash_of(data);
  if (hash == saved_hash_) return;
  make_folders(cache_file_.parent_path());
  write_file(cache_file_, std::string(bytes_of(std::span(&hash, 1))) + data);
}

VkPipeline Pipelines::of(const Kernel& kernel) {
  const auto found = compiled_.find(kernel);
  return found != compiled_.end() ? found->second : compiled_.emplace(kernel, compile(kernel)).first->second;
}

VkPipeline Pipelines::compile(const Kernel& kernel) const {
  const std::span code = spirv_of(kernel.shader);
  Owned<VkShaderModule, &Loader::vkDestroyShaderModule> module(gpu_);
  const VkShaderModuleCreateInfo source{
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size_bytes(), .pCode = code.data()};
  check(vk().vkCreateShaderModule(gpu_.device(), &source, nullptr, &module.handle), "reading a shader");

  std::vector<VkSpecializationMapEntry> entries(kernel.constants.size());
  for (std::uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, id * 4, 4};
  const VkSpecializationInfo constants{static_cast<std::uint32_t>(entries.size()), entries.data(),
                                       sizeof kernel.constants, kernel.constants.data()};
  // Only this shader shares its work out ahead of time. The others take subgroups as they come.
  const Adapter& adapter = gpu_.adapter();
  const bool fixes_size = kernel.shader == Shader::kMatmulCooperative && adapter.fixes_subgroup_size;
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr,
      static_cast<std::uint32_t>(adapter.subgroup_size)};
  const VkComputePipelineCreateInfo info{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                         .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                                   .pNext = fixes_size ? &size : nullptr,
                                                   .flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
                                                   .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                                   .module = module.handle,
                                                   .pName = "main",
                                                   .pSpecializationInfo = &constants},
                                         .layout = layout()};
  VkPipeline pipeline = nullptr;
  check(vk().vkCreateComputePipelines(gpu_.device(), cache_.handle, 1, &info, nullptr, &pipeline),
        "compiling a shader");
  return pipeline;
}

}  // namespace gloam::vulkan
