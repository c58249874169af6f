#include "base/system.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <set>

#include "base/error.h"

namespace gloam {
namespace {

constexpr Index kUnlimited = std::numeric_limits<Index>::max();

// The `position`-th number of a kernel file, if it is there and is positive. "max" and -1 both mean no limit.
std::optional<Index> number_in(const fs::path& path, int position = 0) {
  std::ifstream file(path);
  Index value = 0;
  for (int i = 0; i <= position; ++i) file >> value;
  return file && value > 0 ? std::optional(value) : std::nullopt;
}

std::optional<Index> labelled_number(const fs::path& path, std::string_view label) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (Index value = 0; word == label && file >> value) return value;
  }
  return std::nullopt;
}

// This process's control group and those above it, whose limits all apply. `controller` is "" for version 2.
std::vector<fs::path> control_groups(const std::string& controller) {
  const fs::path mount = fs::path("/sys/fs/cgroup") / controller;
  std::vector<fs::path> groups = {mount};
  std::ifstream file("/proc/self/cgroup");
  for (std::string id, names, path; getline(file, id, ':') && getline(file, names, ':') && getline(file, path);) {
    if (names != controller && !names.starts_with(controller + ",")) continue;
    for (const fs::path& part : fs::path(path).relative_path()) groups.push_back(groups.back() / part);
  }
  return groups;
}

Index core_quota() {
  Index cores = kUnlimited;
  const auto limit = [&](std::optional<Index> quota, std::optional<Index> period) {
    if (quota && period) cores = std::min(cores, ceil_div(*quota, *period));
  };
  for (const fs::path& group : control_groups("")) limit(number_in(group / "cpu.max"), number_in(group / "cpu.max", 1));
  for (const fs::path& group : control_groups("cpu")) {
    limit(number_in(group / "cpu.cfs_quota_us"), number_in(group / "cpu.cfs_period_us"));
  }
  return cores;
}

Index physical_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  std::set<Index> cores;  // Each is known by its first hardware thread.
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    Index first = 0;
    std::ifstream siblings(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings >> first ? first : cpu);
  }
  return std::ssize(cores);
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

fs::path user_cache_folder() {
  return environment("XDG_CACHE_HOME").value_or(environment("HOME").value_or(".") + "/.cache");
}

fs::path user_data_folder() {
  return environment("XDG_DATA_HOME").value_or(environment("HOME").value_or(".") + "/.local/share");
}

fs::path gloam_cache_folder() { return environment("GLOAM_CACHE").value_or(user_cache_folder() / "gloam"); }

int thread_count(int asked) { return asked > 0 ? asked : static_cast<int>(std::min(physical_cores(), core_quota())); }

Index available_memory() {
  Index bytes = labelled_number("/proc/meminfo", "MemAvailable:").value_or(kUnlimited / 1024) * 1024;
  // A group's files can be dropped from memory, but what its processes have allocated cannot.
  const auto limit_by = [&](const fs::path& group, const char* limit, const char* allocated) {
    if (const auto most = number_in(group / limit))
      bytes = std::min(bytes, *most - labelled_number(group / "memory.stat", allocated).value_or(0));
  };
  for (const fs::path& group : control_groups("")) {
    for (const char* limit : {"memory.max", "memory.high"}) limit_by(group, limit, "anon");
  }
  for (const fs::path& group : control_groups("memory")) limit_by(group, "memory.limit_in_bytes", "total_rss");
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < static_cast<rlim_t>(kUnlimited))
    bytes = std::min(bytes, static_cast<Index>(limit.rlim_cur) - resident_memory());
  return bytes;
}

Index resident_memory() { return number_in("/proc/self/statm", 1).value_or(0) * getpagesize(); }

std::string format_bytes(Index bytes) {
  const auto value = static_cast<double>(bytes);
  if (value >= 1e9) return fmt::format("{:.1f} GB", value / 1e9);
  if (value >= 1e6) return fmt::format("{:.0f} MB", value / 1e6);
  return fmt::format("{:.0f} kB", value / 1e3);
}

}  // namespace gloam
