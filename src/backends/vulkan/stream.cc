#include "backends/vulkan/stream.h"

#include <algorithm>
#include <cstring>

#include "base/out_of_memory.h"
#include "base/system.h"

namespace gloam::vulkan {
namespace {

// A desktop resets a GPU that one submission keeps for two seconds. This takes half of one at 200 GFLOP/s, which a
// modest integrated GPU reaches.
constexpr Index kSubmissionMultiplications = 50'000'000'000;
constexpr Index kStagingBytes = Index{1} << 20;
constexpr Index kMostStagedBytes = Index{32} << 20;

constexpr VkPipelineStageFlags kStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kAccesses = kWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

bool overlaps(const Region& region, std::span<const Region> others) {
  return region.bytes > 0 && std::ranges::any_of(others, [&](const Region& other) {
           return region.allocation == other.allocation && region.offset < other.offset + other.bytes &&
                  other.offset < region.offset + region.bytes;
         });
}

}  // namespace

Stream::Stream(const std::shared_ptr<Gpu>& gpu, const fs::path& cache_folder)
    : gpu_(gpu), pipelines_(*gpu, cache_folder), nothing_(gpu->allocate(16)), pool_(*gpu) {
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .queueFamilyIndex = gpu->adapter().queue_family};
  check(vk().vkCreateCommandPool(gpu->device(), &pool, nullptr, &pool_.handle), "making a command pool");
  const VkCommandBufferAllocateInfo buffer{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool_.handle, .commandBufferCount = 1};
  check(vk().vkAllocateCommandBuffers(gpu->device(), &buffer, &commands_), "making a command buffer");
  vk().vkGetDeviceQueue(gpu->device(), gpu->adapter().queue_family, 0, &queue_);
}

GpuWork Stream::work() const {
  GpuWork work = work_;
  work.allocations = gpu_->allocations();
  return work;
}

VkCommandBuffer Stream::commands() {
  if (failure_) std::rethrow_exception(failure_);
  if (!is_recording_) {
    const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    check(vk().vkBeginCommandBuffer(commands_, &info), "recording commands");
    is_recording_ = true;
  }
  return commands_;
}

void Stream::record_barrier(VkPipelineStageFlags stages, VkAccessFlags accesses) {
  const VkMemoryBarrier all{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, accesses};
  vk().vkCmdPipelineBarrier(commands(), kStages, stages, 0, 1, &all, 0, nullptr, 0, nullptr);
  for (std::vector<Region>* regions : {&reads_, &writes_}) {
    std::ranges::move(*regions, std::back_inserter(in_use_));
    regions->clear();
  }
}

void Stream::barrier() {
  if (!writes_.empty()) record_barrier(kStages, kAccesses);
}

void Stream::order(std::span<const Region> reads, const Region& written) {
  const auto is_being_written = [&](const Region& region) { return overlaps(region, writes_); };
  if (std::ranges::any_of(reads, is_being_written) || is_being_written(written) || overlaps(written, reads_)) barrier();
  std::ranges::copy_if(reads, std::back_inserter(reads_), [](const Region& region) { return region.bytes > 0; });
  writes_.push_back(written);
}

void Stream::bind(const Launch& launch) {
  const Index range = gpu_->adapter().properties.limits.maxStorageBufferRange;
  std::array<VkDescriptorBufferInfo, kInputBindings + 1> buffers{};
  std::array<VkWriteDescriptorSet, kInputBindings + 1> writes{};
  for (std::uint32_t binding = 0; binding < buffers.size(); ++binding) {
    const Region& given = binding < kInputBindings ? launch.inputs[binding] : launch.output;
    if (given.bytes > range) {
      fail("{} allows a value of at most {}, and one has {}; shorten the input", gpu_->adapter().name(),
           format_bytes(range), format_bytes(given.bytes));
    }
    const Region& region = given.bytes > 0 ? given : nothing_;
    buffers[binding] = {region.allocation->buffer, static_cast<VkDeviceSize>(region.offset),
                        static_cast<VkDeviceSize>(region.bytes)};
    writes[binding] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                       .dstBinding = binding,
                       .descriptorCount = 1,
                       .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                       .pBufferInfo = &buffers[binding]};
  }
  vk().vkCmdBindPipeline(commands(), VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.of(launch.kernel));
  vk().vkCmdPushDescriptorSetKHR(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.layout(), 0, writes.size(),
                                 writes.data());
}

void Stream::dispatch(const Launch& launch) {
  if (launch.groups == 0) return;
  const Index per_group = std::max<Index>(launch.multiplications / launch.groups, 1);
  const Index slice = std::clamp<Index>(kSubmissionMultiplications / per_group, 1,
                                        gpu_->adapter().properties.limits.maxComputeWorkGroupCount[0]);
  std::array<Word, kPushConstantBytes / 4> constants;
  std::ranges::copy(launch.constants, constants.begin() + 1);
  for (Index first = 0; first < launch.groups; first += slice) {
    const Index groups = std::min(slice, launch.groups - first);
    if (waiting_multiplications_ + groups * per_group > kSubmissionMultiplications) submit();
    waiting_multiplications_ += groups * per_group;
    bind(launch);
    order(launch.inputs, launch.output);
    constants[0] = first;
    vk().vkCmdPushConstants(commands_, pipelines_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof constants,
                            &constants);
    vk().vkCmdDispatch(commands_, groups, 1, 1);
    ++work_.dispatches;
  }
  work_.bytes_read += launch.bytes_by_address;
  for (const Region& input : launch.inputs) work_.bytes_read += input.bytes;
}

void Stream::copy(const Region& from, const Region& to) {
  if (from.bytes == 0) return;
  VkCommandBuffer recording = commands();
  order({&from, 1}, to.part(0, from.bytes));
  const VkBufferCopy range{static_cast<VkDeviceSize>(from.offset), static_cast<VkDeviceSize>(to.offset),
                           static_cast<VkDeviceSize>(from.bytes)};
  vk().vkCmdCopyBuffer(recording, from.allocation->buffer, to.allocation->buffer, 1, &range);
  work_.bytes_read += from.bytes;
}

Region Stream::stage(const void* from, Index bytes) {
  if (staging_.empty() || staged_in_last_ + bytes > staging_.back().bytes) {
    staging_.push_back(gpu_->allocate(std::max({kStagingBytes, bytes, staged_}), Place::kFromHost));
    staged_in_last_ = 0;
  }
  Region staged = staging_.back().part(staged_in_last_, bytes);
  std::memcpy(staged.on_host(), from, bytes);
  staged_in_last_ +=
      round_up(bytes, std::max<Index>(gpu_->adapter().properties.limits.minStorageBufferOffsetAlignment, 16));
  staged_ += bytes;
  ++work_.host_transfers;
  work_.host_bytes += bytes;
  return staged;
}

void Stream::upload(const void* from, const Region& to) {
  for (Index at = 0; at < to.bytes; at += kMostStagedBytes) {
    const Index bytes = std::min(kMostStagedBytes, to.bytes - at);
    if (staged_ + bytes > kMostStagedBytes) finish();
    copy(stage(static_cast<const std::byte*>(from) + at, bytes), to.part(at, bytes));
  }
}

Region Stream::constant(std::span<const float> values) {
  if (values.empty()) return {};
  Region region = gpu_->allocate(static_cast<Index>(values.size_bytes()));
  upload(values.data(), region);
  return region;
}

std::span<float> Stream::download(const Region& from, Region& landing) {
  const std::span<float> values = request(from, landing);
  finish();
  return values;
}

std::span<float> Stream::request(const Region& from, Region& landing) {
  const Region to = gpu_->reserve(landing, from.bytes, Place::kToHost);
  copy(from, to);
  ++work_.host_transfers;
  work_.host_bytes += from.bytes;
  return {reinterpret_cast<float*>(to.on_host()), from.bytes / sizeof(float)};
}

void Stream::submit() try {
  if (failure_) std::rethrow_exception(failure_);
  waiting_multiplications_ = 0;
  if (!is_recording_) return;
  record_barrier(kStages | VK_PIPELINE_STAGE_HOST_BIT, kAccesses | VK_ACCESS_HOST_READ_BIT);
  check(vk().vkEndCommandBuffer(commands_), "recording commands");
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands_};
  check(vk().vkQueueSubmit(queue_, 1, &info, nullptr), "computing");
  check(vk().vkQueueWaitIdle(queue_), "computing");
  check(vk().vkResetCommandPool(gpu_->device(), pool_.handle, 0), "computing");
  is_recording_ = false;
  in_use_.clear();
  ++work_.submissions;
} catch (const OutOfMemory&) {
  failure_ =
      std::make_exception_ptr(Error("the GPU ran out of memory while computing, and lost its work. Start gloam again"));
  std::rethrow_exception(failure_);
} catch (const Error&) {
  failure_ = std::current_exception();
  throw;
}

void Stream::finish() {
  submit();
  if (staging_.size() > 1) staging_.erase(staging_.begin(), staging_.end() - 1);
  staged_ = staged_in_last_ = 0;
}

void Stream::finish_quietly() noexcept try {
  finish();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): whoever uses the stream next is told.
}

}  // namespace gloam::vulkan
