#include "backends/cuda/key_cache.h"

#include <algorithm>

#include "base/error.h"

namespace gloam::cuda {

KeyStore::KeyStore(Device& device, const Plan& plan, int first_input_space)
    : device_(device), plan_(plan), main_(first_input_space) {
  for (std::size_t space = 0; space < plan.kept_bytes.size(); ++space) parts_.emplace_back(Buffer(device));
}

void KeyStore::trim(Index length) {
  parts_[main_].held = std::clamp<Index>(length, 0, parts_[main_].held);
  if (parts_[main_].held > 0) return;
  for (Part& part : parts_) part.held = 0;
}

std::unique_ptr<Cache> KeyStore::fork(Index length) const {
  auto other = std::make_unique<KeyStore>(device_, plan_, main_);
  length = std::min(length, parts_[main_].held);
  for (int space = 0; space < std::ssize(parts_) && length > 0; ++space) {
    const Index rows = space == main_ ? length : parts_[space].held;
    other->parts_[space] = copy_of(space, rows, rows);
  }
  return other;
}

Span KeyStore::open(int space, Index first, Index count) {
  Part& part = parts_[space];
  if (space != main_ && plan_.kept_bytes[space] > 0) {
    if (length() > 0 && count > 0) fail("the rows to attend to can be given only in a sequence's first run");
    if (length() == 0) part.held = 0;
    if (part.held + count == 0) fail("there are no rows to attend to");
  }
  // By a quarter at a time, since the old block and the new must fit together.
  if (part.held + count > part.capacity)
    part = copy_of(space, part.held, std::max(part.held + count, part.capacity + part.capacity / 4));
  return {static_cast<int>(first), static_cast<int>(count), static_cast<int>(part.held),
          static_cast<int>(part.capacity), part.memory.data()};
}

void KeyStore::advance(int space, Index count) {
  if (space == main_ || plan_.kept_bytes[space] > 0) parts_[space].held += count;
}

KeyStore::Part KeyStore::copy_of(int space, Index rows, Index room) const {
  const Index capacity = round_up(room, kAlignment);
  const Part& source = parts_[space];
  Part part{Buffer(device_, capacity * plan_.kept_bytes[space]), capacity, rows};
  for (const Storage& value : plan_.values) {
    if (value.space != space || value.kept_at < 0) continue;
    device_.copy(part.memory.data() + capacity * value.kept_at, source.memory.data() + source.capacity * value.kept_at,
                 rows * value.row_bytes());
  }
  return part;
}

}  // namespace gloam::cuda
