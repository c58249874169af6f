#include "server/access_policy.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "base/ascii.h"
#include "text/unicode.h"

namespace gloam::server {
namespace {

// "[::1]:80" -> "::1"
std::string name_in(std::string_view authority) {
  if (authority.starts_with('[')) return ascii_lower(authority.substr(1, authority.find(']') - 1));
  return ascii_lower(authority.substr(0, authority.find(':')));
}

bool is_address(const std::string& name) {
  in6_addr address{};
  return inet_pton(AF_INET, name.c_str(), &address) == 1 || inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

bool is_loopback(const std::string& name) {
  return name == "localhost" || name == "::1" || (name.starts_with("127.") && is_address(name));
}

bool lists(const std::vector<std::string>& allowed, const std::string& name) {
  return std::ranges::any_of(allowed, [&](const std::string& entry) {
    const std::string plain = ascii_lower(entry);
    return plain == "*" || plain == name || plain == name + "/";
  });
}

// Digests have one length, so comparing them does not tell the key's either.
auto digest_of(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return digest;
}

bool is_same(std::string_view given, std::string_view secret) {
  return CRYPTO_memcmp(digest_of(trim(given)).data(), digest_of(secret).data(), SHA256_DIGEST_LENGTH) == 0;
}

}  // namespace

bool AccessPolicy::is_local() const { return is_loopback(ascii_lower(host)); }

bool AccessPolicy::allows_origin(const std::string& origin) const {
  return !origin.empty() && lists(origins, ascii_lower(origin));
}

void AccessPolicy::check_host_and_origin(const HttpRequest& request) const {
  const std::string authority = ascii_lower(request.header("Host"));
  const std::string name = name_in(authority);
  // A browser always sends a Host, and no page can point an address elsewhere, or know the key.
  const bool is_ours = name.empty() || is_loopback(name) || name == ascii_lower(host) ||
                       (!is_local() && (is_address(name) || !api_key.empty()));
  if (!is_ours && !lists(hosts, name))
    throw ApiError(403, fmt::format("this server does not answer to the host {:?}; start it with --allow-host", name),
                   "", "host_not_allowed");
  const std::string origin = ascii_lower(request.header("Origin"));
  if (origin.empty() || origin == "http://" + authority || origin == "https://" + authority || allows_origin(origin))
    return;
  throw ApiError(403, fmt::format("pages of {:?} may not use this server; start it with --allow-origin", origin), "",
                 "origin_not_allowed");
}

void AccessPolicy::check_api_key(const HttpRequest& request) const {
  if (api_key.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const auto is_key = [&](std::string_view given) { return is_same(given, api_key); };
  const std::string given = request.header("Authorization");
  if (ascii_lower(given).starts_with(kScheme) && is_key(given.substr(kScheme.size()))) return;
  if (is_key(request.header("x-api-key"))) return;
  // A browser can set no header of a WebSocket but its subprotocols. In hexadecimal, any key is fit for one.
  std::string hex = "gloam-key.";
  for (const unsigned char byte : api_key) hex += fmt::format("{:02x}", byte);
  std::istringstream offered(request.header("Sec-WebSocket-Protocol"));
  for (std::string protocol; std::getline(offered, protocol, ',');) {
    if (is_same(protocol, hex) || is_same(protocol, "openai-insecure-api-key." + api_key)) return;
  }
  throw ApiError(401, "the API key is missing or wrong; send it as Authorization: Bearer KEY", "", "invalid_api_key");
}

}  // namespace gloam::server
