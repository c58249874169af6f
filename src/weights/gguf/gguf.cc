#include "weights/gguf/gguf.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "weights/stored_matrix.h"

namespace gloam {
namespace {

constexpr Index kMaxHeaderBytes = 100'000'000;
constexpr Index kMaxListLength = 4'000'000;  // Of all lists together.
constexpr Index kMaxSettings = 10'000;

// By ggml's number. Those that have been withdrawn have no name.
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"F32",    "F16",   "Q4_0",  "Q4_1",   "",      "",      "Q5_0",    "Q5_1",   "Q8_0",    "Q8_1",
     "Q2_K",   "Q3_K",  "Q4_K",  "Q5_K",   "Q6_K",  "Q8_K",  "IQ2_XXS", "IQ2_XS", "IQ3_XXS", "IQ1_S",
     "IQ4_NL", "IQ3_S", "IQ2_S", "IQ4_XS", "I8",    "I16",   "I32",     "I64",    "F64",     "IQ1_M",
     "BF16",   "",      "",      "",       "TQ1_0", "TQ2_0", "",        "",       "",        "MXFP4"});

const std::map<std::string_view, Element> kReadTypes = [] {
  std::map<std::string_view, Element> types = {
      {"F32", Element::kF32}, {"F16", Element::kF16}, {"BF16", Element::kBf16}};
  for (const BlockType& type : kBlockTypes) types[type.name] = type.element;
  return types;
}();

class HeaderReader {
 public:
  explicit HeaderReader(const fs::path& path) : file_(std::make_shared<const StoredFile>(path)), size_(file_->size()) {}

  Gguf read() {
    if (size_ < 4 || take(4) != "GGUF")
      fail("{} is not a GGUF file; give one, or the folder that holds a model's config.json", path());
    if (const auto version = number<std::uint32_t>(); version != 2 && version != 3) {
      fail("{} is GGUF version {}; gloam reads versions 2 and 3, in little-endian order", path(), version);
    }
    const Index tensor_count = length();
    const Index setting_count = length();
    if (std::cmp_greater(tensor_count, kMaxTensors)) fail_with_too_many_tensors(path());
    if (setting_count > kMaxSettings) damaged(fmt::format("it claims more than {} settings", kMaxSettings));
    nlohmann::json settings = nlohmann::json::object();
    for (Index left = setting_count; left > 0; --left) {
      const std::string key = text();
      settings[key] = value(number<std::uint32_t>());
    }
    Gguf gguf{Json::of(settings, path()), {}, file_->stamp()};
    for (Index left = tensor_count; left > 0; --left) gguf.tensors.push_back(tensor());
    const Index data_start = round_up(position_, gguf.settings["general.alignment"].size_or(32));
    for (StoredTensor& tensor : gguf.tensors) {
      tensor.offset += data_start;
      const Block block = block_of(tensor.element);
      if (tensor.shape.back() % block.columns != 0)
        damaged(fmt::format("the rows of {} are not whole blocks", tensor.name));
      if (tensor.offset + tensor.count / block.columns * block.bytes > size_)
        damaged(fmt::format("it is truncated, within {}", tensor.name));
    }
    return gguf;
  }

 private:
  std::string path() const { return file_->path(); }
  [[noreturn]] void damaged(std::string_view cause) const { fail_damaged(*file_, cause); }

  std::string_view take(Index count) {
    if (count > std::min(size_, kMaxHeaderBytes) - position_) damaged("its header is truncated, or too long");
    if (const Index held = std::ssize(bytes_); position_ + count > held) {
      bytes_.resize(std::min(size_, position_ + count + std::max<Index>(held, 4096)));
      file_->read_at(held, &bytes_[held], std::ssize(bytes_) - held);
    }
    return std::string_view(bytes_).substr(std::exchange(position_, position_ + count), count);
  }

  template <class T>
  T number() {
    T result;
    take(sizeof result).copy(reinterpret_cast<char*>(&result), sizeof result);
    return result;
  }

  Index length() {
    const auto result = number<Index>();
    if (result < 0 || result > kMaxOffset) damaged("its header holds an impossible size");
    return result;
  }

  std::string text() { return std::string(take(length())); }

  nlohmann::json value(std::uint32_t type) {
    switch (type) {
      case 0:
        return number<std::uint8_t>();
      case 1:
        return number<std::int8_t>();
      case 2:
        return number<std::uint16_t>();
      case 3:
        return number<std::int16_t>();
      case 4:
        return number<std::uint32_t>();
      case 5:
        return number<std::int32_t>();
      case 6:
        return number<float>();
      case 7:
        return number<std::uint8_t>() != 0;
      case 8:
        return text();
      case 9:
        return list();
      case 10:
        return number<std::uint64_t>();
      case 11:
        return number<std::int64_t>();
      case 12:
        return number<double>();
      default:
        damaged(fmt::format("a setting has the unknown type {}", type));
    }
  }

  nlohmann::json list() {
    const auto type = number<std::uint32_t>();
    const Index count = length();
    listed_ += count;
    if (type == 9 || listed_ > kMaxListLength) damaged("its lists are nested, or too long");
    nlohmann::json items = nlohmann::json::array();
    for (Index left = count; left > 0; --left) items.push_back(value(type));
    return items;
  }

  StoredTensor tensor() {
    StoredTensor tensor{.name = text(), .count = 1, .file = file_};
    if (tensor.name.size() > kMaxTensorNameBytes)
      damaged(fmt::format("a tensor's name has more than {} bytes", kMaxTensorNameBytes));
    const auto rank = number<std::uint32_t>();
    if (rank < 1 || rank > 4) damaged(fmt::format("{} has {} dimensions", tensor.name, rank));
    for (std::uint32_t axis = 0; axis < rank; ++axis) {
      const Index extent = *tensor.shape.insert(tensor.shape.begin(), length());
      if (extent < 1 || extent > kMaxElements / tensor.count)
        damaged(fmt::format("{} has an impossible shape", tensor.name));
      tensor.count *= extent;
    }
    const auto type = number<std::uint32_t>();
    tensor.type_name = type < kTypeNames.size() && !kTypeNames.at(type).empty() ? std::string(kTypeNames.at(type))
                                                                                : fmt::format("number {}", type);
    if (!kReadTypes.contains(tensor.type_name)) {
      fail("{}: the tensor {} has the type {}. Choose a file that uses only these: {}", path(), tensor.name,
           tensor.type_name, fmt::join(std::views::keys(kReadTypes), ", "));
    }
    tensor.element = kReadTypes.at(tensor.type_name);
    tensor.offset = length();
    return tensor;
  }

  std::shared_ptr<const StoredFile> file_;
  Index size_;
  std::string bytes_;
  Index position_ = 0;
  Index listed_ = 0;
};

}  // namespace

Gguf read_gguf_part(const fs::path& path) { return HeaderReader(path).read(); }

Gguf read_gguf(const fs::path& path) {
  Gguf whole = read_gguf_part(path);
  const Index parts = whole.settings["split.count"] ? whole.settings["split.count"].integer(0, 99'999) : 1;
  if (parts <= 1) return whole;
  const std::string ending = fmt::format("-of-{:05}.gguf", parts);
  const std::string name = path;
  if (!name.ends_with(ending) || name.size() < ending.size() + 5) {
    fail("{} is one of {} parts, so its name should end like 00001{}", name, parts, ending);
  }
  for (Index part = 1; part <= parts; ++part) {
    const std::string part_name =
        fmt::format("{}{:05}{}", name.substr(0, name.size() - ending.size() - 5), part, ending);
    if (!fs::exists(part_name)) fail("{} is missing; download all {} parts into one folder", part_name, parts);
    Gguf next = read_gguf_part(part_name);
    if (part == 1) {
      whole = std::move(next);
      continue;
    }
    std::ranges::move(next.tensors, std::back_inserter(whole.tensors));
    if (whole.tensors.size() > kMaxTensors) fail_with_too_many_tensors(path);
    whole.stamp += " " + next.stamp;
  }
  return whole;
}

}  // namespace gloam
