#include "weights/torch/torch_file.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "base/error.h"
#include "weights/torch/pickle.h"

namespace gloam {
namespace {

constexpr Index kMaxPickleBytes = 20'000'000;

struct StorageType {
  std::string_view name;
  std::string_view type_name;
  Element element;
  Index bytes;
};

constexpr std::array<StorageType, 3> kStorageTypes = {{{"FloatStorage", "F32", Element::kF32, 4},
                                                       {"HalfStorage", "F16", Element::kF16, 2},
                                                       {"BFloat16Storage", "BF16", Element::kBf16, 2}}};

class Archive {
 public:
  struct Entry {
    zip_uint64_t index;
    Index bytes;
  };

  explicit Archive(std::shared_ptr<const StoredFile> file)
      : file_(std::move(file)), zip_(zip_open(file_->path().c_str(), ZIP_RDONLY, nullptr), zip_discard) {
    if (zip_) return;
    expect_no_lfs_pointer(*file_);
    fail_damaged(*file_, "it is truncated, or is not the zip file that torch.save writes");
  }

  std::string root() const {
    const char* first = zip_get_name(zip_.get(), 0, ZIP_FL_ENC_RAW);
    const std::string name = first != nullptr ? first : "";
    return name.substr(0, name.find('/'));
  }

  Entry find(const std::string& name) const {
    zip_stat_t status;
    if (zip_stat(zip_.get(), name.c_str(), ZIP_FL_ENC_RAW, &status) != 0)
      fail_damaged(*file_, fmt::format("it lacks {:?}", name));
    if (status.comp_method != ZIP_CM_STORE || std::cmp_greater(status.size, file_->size()))
      fail_damaged(*file_, fmt::format("{:?} is compressed, which torch.save never does", name));
    return {status.index, static_cast<Index>(status.size)};
  }

  // Any number of threads may call it at once.
  void read(Entry entry, Index offset, void* out, Index size) {
    const std::scoped_lock lock(mutex_);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(zip_fopen_index(zip_.get(), entry.index, 0),
                                                                    zip_fclose);
    if (!member || zip_fseek(member.get(), offset, SEEK_SET) != 0 || zip_fread(member.get(), out, size) != size)
      fail_damaged(*file_, "part of it cannot be read");
  }

 private:
  std::shared_ptr<const StoredFile> file_;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_;
  std::mutex mutex_;
};

// Where the element that is `index`-th in row-major order lies, from the view's start.
Index place_of(const PickledTensor& view, Index index) {
  Index place = 0;
  for (Index axis = std::ssize(view.shape) - 1; axis >= 0; index /= view.shape[axis--])
    place += index % view.shape[axis] * view.strides[axis];
  return place;
}

StoredTensor locate(const PickledTensor& view, const std::shared_ptr<Archive>& archive,
                    const std::shared_ptr<const StoredFile>& file) {
  StoredTensor tensor{.name = view.name, .type_name = view.storage_type, .shape = view.shape, .count = 1, .file = file};
  const auto* type = std::ranges::find(kStorageTypes, view.storage_type, &StorageType::name);
  if (type == kStorageTypes.end() || std::ranges::count(view.shape, 0) > 0)
    return tensor;  // An error only if a model asks for it.
  tensor.type_name = type->type_name;
  tensor.element = type->element;

  const Archive::Entry storage = archive->find(fmt::format("{}/data/{}", archive->root(), view.storage_key));
  const Index room = storage.bytes / type->bytes - view.offset;
  Index reach = 1;  // From its first element to past its last.
  bool dense = true;
  for (Index axis = std::ssize(view.shape) - 1; axis >= 0; --axis) {
    const Index extent = view.shape[axis];
    if (extent == 1) continue;
    if (extent > room / tensor.count || view.strides[axis] > (room - reach) / (extent - 1)) reach = storage.bytes + 1;
    if (reach > room) break;
    dense &= view.strides[axis] == tensor.count;
    reach += (extent - 1) * view.strides[axis];
    tensor.count *= extent;
  }
  if (reach > room) fail_damaged(*file, fmt::format("the tensor {} reaches beyond its storage", view.name));

  tensor.read_bytes = [=, size = type->bytes](Index offset, void* out, Index bytes) {
    if (dense) return archive->read(storage, view.offset * size + offset, out, bytes);
    std::string all(reach * size, '\0');
    archive->read(storage, view.offset * size, all.data(), reach * size);
    for (Index at = 0; at < bytes; at += size)
      all.copy(static_cast<char*>(out) + at, size, place_of(view, (offset + at) / size) * size);
  };
  return tensor;
}

}  // namespace

Checkpoint read_torch_file(const fs::path& path) {
  const auto file = std::make_shared<const StoredFile>(path);
  const auto archive = std::make_shared<Archive>(file);
  const Archive::Entry entry = archive->find(archive->root() + "/data.pkl");
  if (entry.bytes > kMaxPickleBytes)
    fail_damaged(*file, fmt::format("its pickle has more than {} bytes", kMaxPickleBytes));
  std::string pickle(entry.bytes, '\0');
  archive->read(entry, 0, pickle.data(), entry.bytes);
  std::vector<PickledTensor> views;
  try {
    views = read_pickled_tensors(pickle);
  } catch (const Error& error) {
    fail("{} is not a plain state dictionary: {}", path.string(), error.what());
  }
  std::vector<StoredTensor> tensors;
  tensors.reserve(views.size());
  for (const PickledTensor& view : views) tensors.push_back(locate(view, archive, file));
  return {path, tensors, file->stamp()};
}

}  // namespace gloam
