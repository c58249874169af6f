#include "text/stop_strings.h"

#include <algorithm>
#include <utility>

namespace gloam {

StopStrings::StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {
  std::erase(stops_, "");
  std::ranges::sort(stops_, std::greater(), &std::string::size);
}

std::string StopStrings::add(std::string_view text) {
  for (; !text.empty() && !stopped(); text.remove_prefix(1)) {
    held_ += text.front();
    const auto found = std::ranges::find_if(stops_, [&](const std::string& stop) { return held_.ends_with(stop); });
    if (found != stops_.end()) found_ = *found;
    held_.resize(held_.size() - found_.size());
  }
  if (stopped()) return finish();
  std::string_view rest = held_;
  while (!rest.empty() && std::ranges::none_of(stops_, [&](const std::string& stop) { return stop.starts_with(rest); }))
    rest.remove_prefix(1);
  std::string shown = held_.substr(0, held_.size() - rest.size());
  held_.erase(0, shown.size());
  return shown;
}

std::string StopStrings::finish() { return std::exchange(held_, ""); }

}  // namespace gloam
