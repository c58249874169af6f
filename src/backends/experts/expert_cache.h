// The streamed experts that are in memory. It takes whatever room the process's limit leaves, and gives it
// back when anything else needs it.
#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <map>

#include "backends/backend.h"
#include "backends/experts/disk_reader.h"
#include "base/memory.h"
#include "graph/operations.h"

namespace gloam {

// Gate, up and down.
using ExpertBytes = std::array<MatrixBytes, 3>;

// One or the other.
struct HeldExpert {
  ExpertBytes stored;
  const std::byte* packed = nullptr;  // In the back end's own layout.
  Index uses = 0;                     // Since it was read.
};

// Each expert has a heat, its count of recent uses, which it keeps while it is on disk. The coldest makes room, so an
// expert that was needed once passes through without displacing one that is needed often.
class ExpertCache : Reclaimable {
 public:
  struct Use {
    const Expert* expert;
    double heat;
  };

  static Index room_for(const Expert& expert);

  // Starts a layer, and the reading of its experts in this order. Then, while the disk has time, reads the first
  // `guesses`.
  void begin(std::span<const Use> uses, std::span<const Expert* const> guesses);
  bool is_ready(const Expert& expert);
  // Valid until an expert is finished, or one that is not ready is got. Throws, naming the file, if it could not be
  // read.
  HeldExpert get(const Expert& expert, Watcher& watcher);

  // Replaces an expert that has been got by what `fill` makes of it, if colder experts can make room.
  void pack(const Expert& expert, Index bytes, const std::function<void(std::byte* packed)>& fill);

  // For experts that are resident, and so never come here.
  void count_hits(Index count) {
    uses_ += count;
    hits_ += count;
  }

  void finish(const Expert& expert);

  ExpertTraffic traffic() const { return {uses_, hits_, reader_.bytes_read()}; }

 private:
  struct Entry : ReadGroup {
    const Expert* expert = nullptr;
    Pages memory;
    double heat = 0;
    bool wanted = false;  // By the layer that is running.
    bool unused = false;  // It has been read, or is being read, and has not served yet.
    bool guessed = false;
    bool is_packed = false;
    Index uses = 0;  // Since it was read.
  };

  bool reclaim() override;
  Entry& entry_of(const Expert& expert);
  bool holds(const Entry& entry) { return entry.memory.size() > 0 && !reader_.state_of(entry).incomplete; }
  void read_ahead();
  bool load(Entry& entry, bool urgent);
  Pages evict(bool urgent, double most_heat = HUGE_VAL);

  std::map<const Expert*, Entry> entries_;
  std::vector<Entry*> resident_;
  std::vector<Entry*> wanted_;
  std::vector<Entry*> guesses_;
  double heat_since_cooling_ = 0;
  Index uses_ = 0;
  Index hits_ = 0;
  DiskReader reader_;  // Last, so that its threads stop before the memory goes.
};

}  // namespace gloam
