#include "weights/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <exception>
#include <memory>

#include "base/ascii.h"
#include "base/system.h"

namespace gloam {
namespace {

constexpr long kConnectSeconds = 15;
constexpr long kStallSeconds = 120;
constexpr int kLastResponse = -1;

struct Transfer {
  const HttpRequest& request;
  Watcher& watcher;
  CURL* curl;
  Index received = 0;
  bool stopped_at_redirect = false;
  std::exception_ptr failure;  // Exceptions must not pass through libcurl.

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }
};

std::size_t on_data(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const long status = transfer.status();
  if (status / 100 != 2 || !transfer.request.on_body) return size;
  try {
    transfer.request.on_body((status == 206 ? transfer.request.from_byte : 0) + transfer.received, {data, size});
    transfer.received += static_cast<Index>(size);
    return size;
  } catch (...) {
    transfer.failure = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
}

std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const std::vector<std::string>& wanted = transfer.request.final_headers;
  const bool ends_headers = std::string_view(data, size).find_first_not_of("\r\n") == std::string_view::npos;
  if (!ends_headers || wanted.empty() || transfer.status() / 100 != 3) return size;
  transfer.stopped_at_redirect = std::ranges::all_of(wanted, [&](const std::string& name) {
    curl_header* header = nullptr;
    return curl_easy_header(transfer.curl, name.c_str(), 0, CURLH_HEADER, kLastResponse, &header) == CURLHE_OK;
  });
  return transfer.stopped_at_redirect ? CURL_WRITEFUNC_ERROR : size;
}

int on_tick(void* context, curl_off_t /*down_total*/, curl_off_t /*down*/, curl_off_t /*up_total*/, curl_off_t /*up*/) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.watcher.poll();
    return 0;
  } catch (...) {
    transfer.failure = std::current_exception();
    return 1;
  }
}

std::map<std::string, std::string> headers_of(CURL* curl) {
  std::map<std::string, std::string> headers;
  long redirects = 0;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_COUNT, &redirects);
  for (int hop = 0; hop <= redirects; ++hop) {
    for (curl_header* header = nullptr; (header = curl_easy_nextheader(curl, CURLH_HEADER, hop, header)) != nullptr;) {
      std::string name = ascii_lower(header->name);
      if (hop == redirects || name.starts_with("x-linked-")) headers[std::move(name)] = header->value;
    }
  }
  return headers;
}

// libcurl reads no variable by itself, and one that travels with gloam cannot know where this system keeps them.
std::optional<std::string> trusted_authorities() {
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (environment(variable)) return environment(variable);
  }
  for (const char* path :
       {/*Debian, Arch*/ "/etc/ssl/certs/ca-certificates.crt",
        /*Fedora*/ "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /*SUSE*/ "/etc/ssl/ca-bundle.pem"}) {
    if (fs::exists(path)) return path;
  }
  return std::nullopt;
}

}  // namespace

HttpResponse fetch(const HttpRequest& request, Watcher& watcher) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) fail("cannot start libcurl");
  Transfer transfer{request, watcher, curl};
  std::array<char, CURL_ERROR_SIZE> detail{};

  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "gloam/" GLOAM_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.head_only ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (request.from_byte > 0) curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.from_byte).c_str());
  if (!request.bearer_token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }
  if (const auto authorities = trusted_authorities()) curl_easy_setopt(curl, CURLOPT_CAINFO, authorities->c_str());

  const CURLcode result = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result != CURLE_OK && !transfer.stopped_at_redirect) {
    fail<NetworkError>("cannot fetch {}: {}", request.url,
                       detail[0] != '\0' ? detail.data() : curl_easy_strerror(result));
  }
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
  return {.status = transfer.status(),
          .ok = transfer.status() / 100 == 2 || transfer.stopped_at_redirect,
          .headers = headers_of(curl),
          .retry_after_seconds = retry_after};
}

std::string url_escape(std::string_view segment) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, segment.data(), static_cast<int>(segment.size())), curl_free);
  return escaped ? escaped.get() : "";
}

}  // namespace gloam
