// Counts, in Prometheus's text format.
#pragma once

#include <map>
#include <mutex>
#include <string>

namespace gloam::server {

// Any thread may use it. `labels` are as in the format, such as route="/health", and are never a client's own text.
class Metrics {
 public:
  void count(const std::string& name, const std::string& labels, double amount = 1);
  void set(const std::string& name, const std::string& labels, double value);
  void observe_seconds(const std::string& name, const std::string& labels, double seconds);

  std::string text();

 private:
  struct Series {
    double value = 0;
    std::map<double, double> at_most;  // Of a histogram, whose value is its sum.
  };
  struct Family {
    std::string_view type;
    std::map<std::string, Series> by_labels;
  };

  Series& series(std::string_view type, const std::string& name, const std::string& labels);

  std::mutex mutex_;
  std::map<std::string, Family> families_;
};

}  // namespace gloam::server
