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
void fetch_rest(const RemoteFile& remote, File& draft, const HubClient& client) {
  if (draft.size() >= remote.size) return;
  const std::string stage = "downloading " + remote.name;
  const auto append = [&](Index offset, std::string_view bytes) {
    if (offset == 0) draft.truncate(0);
    const Index end = offset + std::ssize(bytes);
    if (end > remote.size) fail("{} is longer than the {} bytes that the hub announced", remote.url, remote.size);
    draft.write(bytes);
    client.watcher().progress(stage, static_cast<double>(end), static_cast<double>(remote.size));
  };
  client.send({.url = remote.url, .from_byte = draft.size(), .on_body = append}, remote.url);
  if (draft.size() < remote.size) {
    fail<NetworkError>("cannot fetch {}: it ended after {} of {} bytes", remote.url, draft.size(), remote.size);
  }
}

}  // namespace

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

RemoteFile describe_remote(std::string name, std::string url, const HubClient& client) {
  // When the hub redirects to its storage, the "linked" headers describe the file itself, and the storage need not
  // answer HEAD at all. A small file's redirect stays on the hub and states no size, so that one is followed.
  const HttpRequest request{.url = url, .head_only = true, .final_headers = {"x-linked-etag", "x-linked-size"}};
  HttpResponse response;
  client.retry([&] { response = client.send(request, url); });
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

void download(const RemoteFile& remote, const fs::path& blob, const HubClient& client) {
  if (fs::exists(blob) && std::cmp_equal(fs::file_size(blob), remote.size)) return;
  File draft(draft_of(blob), O_RDWR | O_CREAT | O_APPEND);
  for (;;) {
    const bool resumed = draft.size() > 0;
    client.retry([&] { fetch_rest(remote, draft, client); }, [&] { return draft.size(); });
    if (hash_of(draft, remote.hash.size(), client.watcher()) == remote.hash) break;
    draft.truncate(0);
    // What an earlier attempt left may be the damaged part, so that case gets a second, clean try.
    if (!resumed) fail("{} does not match its published hash, so it was discarded. Try again later", remote.url);
  }
  draft.sync();
  fs::rename(draft.path(), blob);
}

}  // namespace gloam
