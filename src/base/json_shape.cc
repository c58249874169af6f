#include "base/json_shape.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace gloam {
namespace {

constexpr std::size_t kMaxDepth = 64;

class ShapeCheck : public nlohmann::json_sax<nlohmann::json> {
 public:
  ShapeCheck(Index most_keys, Index most_values) : most_keys_(most_keys), most_values_(most_values) {}

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool key(string_t& /*key*/) override {
    if (++keys_.back() > most_keys_) fault = fmt::format("is JSON with more than {} keys in an object", most_keys_);
    return fault.empty();
  }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view text = error.what();  // "[id] reason; last read: <raw bytes>"
    fault = fmt::format("is not valid UTF-8 JSON ({:.200})",
                        text.substr(0, text.find("; last read")).substr(text.find(' ') + 1));
    return false;
  }

  std::string fault;

 private:
  bool count() {
    if (++values_ > most_values_) fault = fmt::format("is JSON with more than {} values", most_values_);
    return fault.empty();
  }
  bool enter() {
    keys_.push_back(0);
    if (keys_.size() > kMaxDepth) fault = fmt::format("is JSON more than {} levels deep", kMaxDepth);
    return count();
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  Index most_keys_;
  Index most_values_;
  Index values_ = 0;
  std::vector<Index> keys_;  // Of each open level.
};

}  // namespace

std::string fault_in_json(std::string_view text, Index most_keys, Index most_values) {
  ShapeCheck check(most_keys, most_values);
  nlohmann::json::sax_parse(text, &check);
  return check.fault;
}

}  // namespace gloam
