// Brings one file of a hub into its content-addressed cache.
#pragma once

#include <string>

#include "base/file.h"
#include "weights/hub/client.h"

namespace gloam {

struct RemoteFile {
  std::string name;
  std::string url;
  Index size = 0;
  // In hex: the SHA-256 of a large file, or Git's SHA-1 of a small one. It is also the blob's name.
  std::string hash;
};

// Asks the hub for a file's size and hash.
RemoteFile describe_remote(std::string name, std::string url, const HubClient& client);

// How much of `remote` is still to be fetched into `blob`.
Index bytes_missing(const RemoteFile& remote, const fs::path& blob);

// Makes `blob` exist, whole and verified, going on from whatever an earlier attempt left. The caller holds its lock.
void download(const RemoteFile& remote, const fs::path& blob, const HubClient& client);

bool is_hex(std::string_view text, std::size_t digits);

}  // namespace gloam
