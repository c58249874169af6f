#include "server/metrics.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace gloam::server {
namespace {

constexpr std::array kBuckets = {0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, HUGE_VAL};

}  // namespace

Metrics::Series& Metrics::series(std::string_view type, const std::string& name, const std::string& labels) {
  return families_.try_emplace(name, Family{type}).first->second.by_labels[labels];
}

void Metrics::count(const std::string& name, const std::string& labels, double amount) {
  const std::scoped_lock guard(mutex_);
  series("counter", name, labels).value += amount;
}

void Metrics::set(const std::string& name, const std::string& labels, double value) {
  const std::scoped_lock guard(mutex_);
  series("gauge", name, labels).value = value;
}

void Metrics::observe_seconds(const std::string& name, const std::string& labels, double seconds) {
  const std::scoped_lock guard(mutex_);
  Series& histogram = series("histogram", name, labels);
  histogram.value += seconds;
  for (const double bound : kBuckets) histogram.at_most[bound] += seconds <= bound ? 1 : 0;
}

std::string Metrics::text() {
  const std::scoped_lock guard(mutex_);
  std::string lines;
  for (const auto& [name, family] : families_) {
    lines += fmt::format("# TYPE {} {}\n", name, family.type);
    for (const auto& [labels, series] : family.by_labels) {
      const auto add = [&](std::string_view suffix, const std::string& all_labels, double value) {
        lines += fmt::format("{}{}{} {}\n", name, suffix, all_labels.empty() ? "" : "{" + all_labels + "}", value);
      };
      for (const auto& [bound, count] : series.at_most)
        add("_bucket", fmt::format(R"({},le="{}")", labels, std::isinf(bound) ? "+Inf" : fmt::to_string(bound)), count);
      add(series.at_most.empty() ? "" : "_sum", labels, series.value);
      if (!series.at_most.empty()) add("_count", labels, series.at_most.at(HUGE_VAL));
    }
  }
  return lines;
}

}  // namespace gloam::server
