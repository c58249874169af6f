#include "weights/hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

#include "base/ascii.h"
#include "base/system.h"

namespace gloam {
namespace {

// An empty name stands for this process's user.
std::optional<std::string> home_of(const std::string& user) {
  if (user.empty() && environment("HOME")) return environment("HOME");
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(1 << 16);
  if (user.empty()) {
    getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  } else {
    getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  }
  return found != nullptr ? std::optional<std::string>(found->pw_dir) : std::nullopt;
}

// Replaces a leading ~ or ~user, then $NAME and ${NAME}, and leaves those that name nothing. No shell has seen a value
// that comes from a service's or a container's settings. wordexp(3) would also split it at spaces and drop its quotes.
fs::path expanded(std::string path) {
  if (path.starts_with('~')) {
    const std::size_t end = std::min(path.find('/'), path.size());
    if (const auto home = home_of(path.substr(1, end - 1))) path.replace(0, end, *home);
  }
  constexpr const char* kNameLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  for (std::size_t dollar = 0; (dollar = path.find('$', dollar)) != std::string::npos;) {
    const bool braced = path[dollar + 1] == '{';
    const std::size_t start = dollar + (braced ? 2 : 1);
    const std::size_t end = braced ? path.find('}', start) : path.find_first_not_of(kNameLetters, start);
    const std::string name = path.substr(start, end - start);
    const char* value = braced && end == std::string::npos ? nullptr : std::getenv(name.c_str());
    if (value != nullptr) path.replace(dollar, name.size() + (braced ? 3 : 1), value);
    dollar += value != nullptr ? std::string_view(value).size() : 1;
  }
  return path;
}

// The older name counts only while the present one is unset.
const char* name_in_use(const char* present, const char* older) { return environment(present) ? present : older; }

bool is_on(const char* variable) {
  const std::string value = ascii_lower(environment(variable).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string token_of(const fs::path& home) {
  std::string token;
  std::istringstream(environment(name_in_use("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")).value_or("")) >> token;
  return token.empty() ? first_word_of(expanded(environment("HF_TOKEN_PATH").value_or(home / "token"))) : token;
}

}  // namespace

std::string first_word_of(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

HubSettings HubSettings::from_environment() {
  const fs::path home = expanded(environment("HF_HOME").value_or(user_cache_folder() / "huggingface"));
  HubSettings settings;
  settings.cache = expanded(environment(name_in_use("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE")).value_or(home / "hub"));
  settings.endpoint = environment("HF_ENDPOINT").value_or("https://huggingface.co");
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  settings.withholds_token = is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN");
  if (!settings.withholds_token) settings.token = token_of(home);
  if (const char* name = name_in_use("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"); is_on(name))
    settings.offline_variable = name;
  return settings;
}

}  // namespace gloam
