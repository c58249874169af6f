#include "weights/hub/download.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

namespace gloam {
namespace {

constexpr int kMaxFruitlessAttempts = 3;
constexpr std::size_t kSha1Digits = 40;
constexpr std::size_t kSha256Digits = 64;

// huggingface_hub has used the same name, so each can finish what the other began.
fs::path draft_of(const fs::path& blob) { return blob.string() + ".incomplete"; }

std::string hash_of(const File& file, std::size_t digits, Watcher& watcher) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> digest(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(digest.get(), digits == kSha256Digits ? EVP_sha256() : EVP_sha1());
  const Index size = file.size();
  if (digits == kSha1Digits) {
    const std::string git_header = fmt::format("blob {}", size);
    EVP_DigestUpdate(digest.get(), git_header.c_str(), git_header.size() + 1);
  }
  std::vector<char> chunk(1 << 20);
  for (Index offset = 0; offset < size; offset += std::ssize(chunk)) {
    watcher.poll();
    const Index count = std::min(std::ssize(chunk), size - offset);
    file.read_at(offset, chunk.data(), count);
    EVP_DigestUpdate(digest.get(), chunk.data(), count);
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  EVP_DigestFinal(digest.get(), bytes.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(std::span(bytes).first(digits / 2), ""));
}

// One request for the rest of the file.
void fetch_rest(const RemoteFile& remote, File& draft, const std::string& token, Watcher& watcher) {
  const std::string stage = "downloading " + remote.name;
  const auto append = [&](Index offset, std::string_view bytes) {
    if (offset == 0) draft.truncate(0);
    const Index end = offset + std::ssize(bytes);
    if (end > remote.size) fail("{} is longer than the {} bytes that the hub announced", remote.url, remote.size);
    draft.write(bytes);
    watcher.progress(stage, static_cast<double>(end), static_cast<double>(remote.size));
  };
  expect_success(
      fetch({.url = remote.url, .bearer_token = token, .from_byte = draft.size(), .on_body = append}, watcher),
      remote.url);
  if (draft.size() < remote.size) {
    fail<NetworkError>("cannot fetch {}: it ended after {} of {} bytes", remote.url, draft.size(), remote.size);
  }
}

void fill(const RemoteFile& remote, File& draft, const std::string& token, Watcher& watcher) {
  Index furthest = draft.size();
  for (int fruitless = 0; draft.size() < remote.size;) {
    try {
      fetch_rest(remote, draft, token, watcher);
    } catch (const NetworkError& error) {
      fruitless = draft.size() > furthest ? 0 : fruitless + 1;
      furthest = std::max(furthest, draft.size());
      if (fruitless == kMaxFruitlessAttempts) fail<NetworkError>("{}. Run the command again to resume", error.what());
    }
  }
}

}  // namespace

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

void expect_success(const HttpResponse& response, std::string_view what) {
  if (response.ok()) return;
  if (response.status == 401 || response.status == 403) {
    fail(
        "the hub refused {} (HTTP {}). Check the spelling; for a private or gated model, accept its terms and set "
        "HF_TOKEN",
        what, response.status);
  }
  if (response.status == 404) fail("the hub does not have {} (HTTP 404). Check the spelling and the revision", what);
  fail<NetworkError>("the hub answered HTTP {} for {}", response.status, what);
}

RemoteFile describe_remote(std::string name, std::string url, const std::string& token, Watcher& watcher) {
  const HttpResponse response = fetch({.url = url, .bearer_token = token, .head_only = true}, watcher);
  expect_success(response, url);
  // When the hub redirects to its storage, the "linked" headers describe the file itself.
  const auto header = [&](const std::string& linked, const std::string& plain) {
    return response.header(response.headers.contains(linked) ? linked : plain);
  };
  RemoteFile remote{
      .name = std::move(name), .url = std::move(url), .size = -1, .hash = header("x-linked-etag", "etag")};
  if (remote.hash.starts_with("W/")) remote.hash.erase(0, 2);
  std::erase(remote.hash, '"');
  const std::string size = header("x-linked-size", "content-length");
  std::from_chars(size.data(), size.data() + size.size(), remote.size);
  if (remote.size < 0 || (!is_hex(remote.hash, kSha1Digits) && !is_hex(remote.hash, kSha256Digits))) {
    fail("{} came without a size and a hash to check it by. Is HF_ENDPOINT a Hugging Face mirror?", remote.url);
  }
  return remote;
}

Index bytes_missing(const RemoteFile& remote, const fs::path& blob) {
  if (fs::exists(blob)) return 0;
  std::error_code absent;
  const auto present = static_cast<Index>(fs::file_size(draft_of(blob), absent));
  return absent || present > remote.size ? remote.size : remote.size - present;
}

void download(const RemoteFile& remote, const fs::path& blob, const std::string& token, Watcher& watcher) {
  if (fs::exists(blob) && std::cmp_equal(fs::file_size(blob), remote.size)) return;
  File draft(draft_of(blob), O_RDWR | O_CREAT | O_APPEND);
  for (;;) {
    const bool resumed = draft.size() > 0;
    fill(remote, draft, token, watcher);
    if (hash_of(draft, remote.hash.size(), watcher) == remote.hash) break;
    draft.truncate(0);
    // What an earlier attempt left may be the damaged part, so that case gets a second, clean try.
    if (!resumed) fail("{} does not match its published hash, so it was discarded. Try again later", remote.url);
  }
  draft.sync();
  fs::rename(draft.path(), blob);
}

}  // namespace gloam
