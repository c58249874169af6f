#include "server/request_json.h"

#include "base/ascii.h"
#include "base/json_shape.h"
#include "server/http.h"

namespace gloam::server {
namespace {

constexpr Index kMostValues = 200'000;

// For text that is known to be valid.
class Builder : public nlohmann::json_sax<ToolJson> {
 public:
  Builder(const std::set<std::string_view>& skipped, Index most_token_ids)
      : skipped_(skipped), token_ids_left_(most_token_ids) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override {
    if (!skipping_ && token_ids_left_-- > 0) --values_;
    return add(value);
  }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return enter(ToolJson::value_t::object); }
  bool start_array(std::size_t /*size*/) override { return enter(ToolJson::value_t::array); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(string_t& key) override {
    if (open_.size() == 1) {
      parameter_ = key;
      skipping_ = skipped_.contains(key);
    }
    key_ = key;
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const ToolJson::exception& /*error*/) override {
    return false;
  }

  ToolJson take() { return std::move(root_); }

 private:
  // Where the next value goes.
  ToolJson& next_place() {
    if (++values_ > kMostValues) {
      const std::string name = fmt::format("{:.100}", parameter_);
      throw ApiError(400, fmt::format("the request is JSON with more than {} values; shorten {}", kMostValues, name),
                     name);
    }
    if (open_.empty()) return root_;
    return open_.back()->is_array() ? open_.back()->emplace_back() : (*open_.back())[key_];
  }

  template <class Value>
  bool add(Value&& value) {
    if (open_.empty()) return false;
    if (!skipping_) next_place() = std::forward<Value>(value);
    return true;
  }

  bool enter(ToolJson::value_t type) {
    if (open_.empty() && type != ToolJson::value_t::object) return false;
    open_.push_back(skipping_ ? nullptr : &(next_place() = ToolJson(type)));
    return true;
  }

  bool leave() {
    open_.pop_back();
    return true;
  }

  const std::set<std::string_view>& skipped_;
  Index token_ids_left_;
  ToolJson root_;
  std::vector<ToolJson*> open_;  // The outermost first. Null for those that are skipped.
  std::string parameter_;        // The top-level key that is being read.
  std::string key_;
  bool skipping_ = false;
  Index values_ = 0;
};

// JavaScript's clients cut texts in the middle of a character, and then send the half with every later request.
std::string without_lone_surrogates(std::string_view text) {
  std::string mended(text);
  const auto is_surrogate = [&](std::size_t at, std::string_view halves) {
    const std::string start = ascii_lower(text.substr(std::min(at, text.size()), 4));
    return at + 6 <= text.size() && start.starts_with("\\ud") && halves.find(start[3]) != std::string_view::npos;
  };
  for (std::size_t at = text.find('\\'); at != std::string_view::npos; at = text.find('\\', at + 2)) {
    if (is_surrogate(at, "89ab") && is_surrogate(at + 6, "cdef")) {
      at += 6;
    } else if (is_surrogate(at, "89abcdef")) {
      mended.replace(at + 2, 4, "fffd");
    }
  }
  return mended;
}

}  // namespace

ToolJson parse_request_json(std::string_view body, const std::set<std::string_view>& skipped, Index most_token_ids) {
  const std::string text = without_lone_surrogates(body);
  if (const std::string fault = fault_in_json(text, kMaxOrderedKeys); !fault.empty())
    throw ApiError(400, "the request " + fault);
  Builder builder(skipped, most_token_ids);
  if (!ToolJson::sax_parse(text, &builder)) throw ApiError(400, "the request should be a JSON object");
  return builder.take();
}

}  // namespace gloam::server
