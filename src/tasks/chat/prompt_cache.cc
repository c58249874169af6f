#include "tasks/chat/prompt_cache.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/system.h"
#include "runtime/device.h"
#include "text/pattern.h"
#include "text/unicode.h"

namespace gloam {
namespace {

// Raise it whenever the same model and tokens would give other bytes in a KV cache.
constexpr int kVersion = 2;
constexpr Index kMostBlockBytes = 2'000'000'000;

std::string digest_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

// The user may keep other files in a folder of this name.
bool is_ours(const fs::path& file) {
  static const Pattern kName(R"(^([0-9a-f]{64}|[0-9]+\.partial)$)");
  return kName.occurs_in(repair_utf8(file.filename().string()));
}

struct Header {
  std::uint64_t checksum;     // Of the file's name and of all that follows.
  std::uint64_t model_bytes;  // A draft layer's block comes after the model's.
};

std::uint64_t checksum_of(std::string_view name, std::uint64_t model_bytes, std::string_view content) {
  uLong sum = model_bytes;
  for (const std::string_view part : {name, content})
    sum = crc32_z(sum & 0xFFFFFFFF, reinterpret_cast<const Bytef*>(part.data()), part.size());
  return sum ^ (model_bytes >> 32 << 32);
}

// A file for each block of rows, named by a hash of the model and of all tokens up to its end. So prompts share the
// files of what they have in common. The hash takes in one token more, on which a draft layer's last row depends.
class DiskPromptStore : public PromptStore {
 public:
  DiskPromptStore(fs::path folder, std::string model_key, Index most_bytes)
      : folder_(std::move(folder)), model_key_(std::move(model_key)), most_bytes_(most_bytes) {
    make_folders(folder_);
    fs::permissions(folder_, fs::perms::owner_all);
    make_room(0, {});
  }

  void restore(Prefix& prefix, const Tokens& prompt) override {
    const Index rows = prefix.cache->block_rows();
    const Index held = prefix.cache->length();
    if (prefix.drafts_from_states && prefix.draft_cache->length() != held) return;
    std::string before = model_key_;
    for (Index first = 0; first + 1 < std::ssize(prompt); first += rows) {
      Index count = std::min(rows, std::ssize(prompt) - 1 - first);
      while (first + count > held && count > 0 &&
             !load(name_of(before, prompt, first, count), prefix, prompt, first, count))
        --count;
      if (count < rows) break;
      before = name_of(before, prompt, first, count);
    }
  }

  void save(const Prefix& prefix, bool to_its_end) override try {
    const Index rows = prefix.cache->block_rows();
    Index length = std::ssize(prefix.tokens) - 1;
    if (prefix.drafts_from_states) length = std::min(length, prefix.draft_cache->length());
    if (length < rows) return;
    std::vector<fs::path> chain;
    std::string name = model_key_;
    for (Index first = 0; first + (to_its_end ? 1 : rows) <= length; first += rows) {
      name = name_of(name, prefix.tokens, first, std::min(rows, length - first));
      if (!fs::exists(folder_ / name) && !write(name, prefix, first / rows, chain)) break;
      chain.push_back(folder_ / name);
    }
    // A block is of no use without those before it, so they count as used later.
    const auto now = fs::file_time_type::clock::now();
    for (std::size_t index = 0; index < chain.size(); ++index)
      fs::last_write_time(chain[index], now - std::chrono::microseconds(index));
  } catch (const std::runtime_error&) {
    return;  // Such as a full disk. The prompt will only be computed again.
  }

 private:
  static std::string name_of(const std::string& before, const Tokens& tokens, Index first, Index count) {
    return digest_of(before + std::string(bytes_of(std::span(tokens).subspan(first, count + 1))));
  }

  bool load(const std::string& name, Prefix& prefix, const Tokens& prompt, Index first, Index count) const {
    std::string bytes;
    try {
      if (!fs::exists(folder_ / name)) return false;
      bytes = read_file(folder_ / name, kMostBlockBytes);
    } catch (const std::runtime_error&) {
      return false;
    }
    Header header{};
    const std::string_view content =
        std::string_view(bytes).substr(bytes.copy(reinterpret_cast<char*>(&header), sizeof header));
    if (content.empty() || header.checksum != checksum_of(name, header.model_bytes, content)) {
      std::error_code ignored;
      fs::remove(folder_ / name, ignored);
      return false;
    }
    prefix.trim(first);
    prefix.cache->load_block(content.substr(0, header.model_bytes), count);
    if (prefix.drafts_from_states) prefix.draft_cache->load_block(content.substr(header.model_bytes), count);
    prefix.tokens.insert(prefix.tokens.end(), prompt.begin() + first, prompt.begin() + first + count);
    return true;
  }

  bool write(const std::string& name, const Prefix& prefix, Index block, const std::vector<fs::path>& needed) {
    std::string content = prefix.cache->save_block(block);
    Header header{.model_bytes = content.size()};
    if (prefix.drafts_from_states) content += prefix.draft_cache->save_block(block);
    if (!make_room(std::ssize(content) + Index{sizeof header}, needed)) return false;
    header.checksum = checksum_of(name, header.model_bytes, content);
    const fs::path draft = folder_ / fmt::format("{}.partial", getpid());
    File file(draft, O_WRONLY | O_CREAT | O_TRUNC);
    fs::permissions(draft, fs::perms::owner_read | fs::perms::owner_write);
    file.write(bytes_of(std::span(&header, 1)));
    file.write(content);
    fs::rename(draft, folder_ / name);
    return true;
  }

  // Deletes what has gone unused for longest. Other processes may share the folder, so it is listed anew.
  bool make_room(Index bytes, const std::vector<fs::path>& needed) const {
    std::multimap<fs::file_time_type, std::pair<fs::path, Index>> files;
    const std::set<fs::path> spared(needed.begin(), needed.end());
    Index total = bytes;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_)) {
      std::error_code gone;
      const auto size = static_cast<Index>(entry.file_size(gone));
      if (gone || !is_ours(entry.path())) continue;
      total += size;
      if (!spared.contains(entry.path())) files.emplace(entry.last_write_time(gone), std::pair(entry.path(), size));
    }
    for (auto oldest = files.begin(); total > most_bytes_ && oldest != files.end(); ++oldest) {
      fs::remove(oldest->second.first);
      total -= oldest->second.second;
    }
    return total <= most_bytes_ && std::cmp_less(2 * bytes, fs::space(folder_).available);
  }

  fs::path folder_;
  std::string model_key_;
  Index most_bytes_;
};

}  // namespace

std::unique_ptr<PromptStore> open_prompt_store(const OpenModel& model, Engine& engine, const LoadOptions& load,
                                               Watcher& watcher) {
  if (!load.prompt_cache) return nullptr;
  if (engine.decoder().new_cache()->block_rows() == 0) {
    watcher.warn("--prompt-cache needs --device cpu or vulkan, and a checkpoint, so no prompt will be kept");
    return nullptr;
  }
  const Drafter* drafter = engine.decoder().drafter();
  const RuntimeOptions& runtime = load.runtime;
  const std::string key = fmt::format("{} {} {} {} {} {} {} {}", kVersion, GLOAM_VERSION, instruction_set(),
                                      fs::canonical(model.path()).string(), model.stamp(),
                                      runtime.precision ? name_of(*runtime.precision) : "default", runtime.device,
                                      drafter != nullptr && drafter->reads_states());
  return std::make_unique<DiskPromptStore>(gloam_cache_folder() / "prompts", key, *load.prompt_cache);
}

}  // namespace gloam
