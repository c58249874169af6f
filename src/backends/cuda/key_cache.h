// One sequence's keys and values, on the device.
#pragma once

#include <map>

#include "backends/cuda/buffer.h"
#include "backends/cuda/plan.h"
#include "graph/program.h"

namespace gloam::cuda {

// Each row space has one block of memory, in which each kept value has room for `capacity` rows.
class KeyStore : public Cache {
 public:
  KeyStore(Device& device, const Plan& plan, int first_input_space);

  Index length() const override { return parts_[main_].held; }
  void trim(Index length) override;
  std::unique_ptr<Cache> fork(Index length) const override;

  // Makes room for `count` more rows of a space, which are to lie from `first` on among the packed ones.
  Span open(int space, Index first, Index count);
  // They have been written.
  void advance(int space, Index count);

  // Of one SelectKeys, for rows that continue a draft. It has no data until it is given room.
  Buffer& latest_selection(int value) { return selections_.try_emplace(value, device_).first->second; }

 private:
  struct Part {
    Buffer memory;
    Index capacity = 0;
    Index held = 0;
  };

  Part copy_of(int space, Index rows, Index room) const;

  Device& device_;
  const Plan& plan_;
  int main_;
  std::vector<Part> parts_;
  std::map<int, Buffer> selections_;
};

}  // namespace gloam::cuda
