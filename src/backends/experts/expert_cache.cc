#include "backends/experts/expert_cache.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace gloam {
namespace {

constexpr Index kMostReadAhead = 8;
constexpr Index kPlacesPerGuess = 3;
// All heat is halved when the average expert has gained this much: every 1,000 tokens or so with GLM-5.
constexpr double kHeatPerCooling = 32;

}  // namespace

Index ExpertCache::room_for(const Expert& expert) {
  Index bytes = 0;
  for (const StoredMatrix& matrix : expert)
    bytes += DiskReader::room_for(matrix.data) + DiskReader::room_for(matrix.scales);
  return bytes;
}

ExpertCache::Entry& ExpertCache::entry_of(const Expert& expert) {
  Entry& entry = entries_[&expert];
  entry.expert = &expert;
  return entry;
}

void ExpertCache::begin(std::span<const Use> uses, std::span<const Expert* const> guesses) {
  for (Entry* entry : wanted_) entry->wanted = false;  // Of a run that was cancelled.
  for (Entry* entry : guesses_) entry->guessed = false;
  wanted_.clear();
  guesses_.clear();
  for (const auto& [expert, heat] : uses) {
    Entry& entry = *wanted_.emplace_back(&entry_of(*expert));
    entry.wanted = true;
    entry.heat += heat;
    heat_since_cooling_ += heat;
    ++uses_;
    hits_ += holds(entry) && !entry.unused ? 1 : 0;
  }
  // Guesses that filled the cache would leave no room to read the rest of their layer ahead.
  const Index spare = guesses.empty() ? 0 : std::max<Index>(memory_room(), 0) / room_for(*guesses[0]);
  for (const Expert* expert : guesses | std::views::take((std::ssize(resident_) + spare) / kPlacesPerGuess))
    guesses_.emplace_back(&entry_of(*expert))->guessed = true;
  if (heat_since_cooling_ > kHeatPerCooling * static_cast<double>(entries_.size())) {
    heat_since_cooling_ = 0;
    for (auto& [expert, entry] : entries_) entry.heat /= 2;
  }
  reader_.withdraw([](const ReadGroup& group) { return !static_cast<const Entry&>(group).wanted; });
  read_ahead();
}

bool ExpertCache::is_ready(const Expert& expert) {
  const Entry& entry = entry_of(expert);
  return holds(entry) && reader_.state_of(entry).unfinished == 0;
}

HeldExpert ExpertCache::get(const Expert& expert, Watcher& watcher) {
  Entry& entry = entry_of(expert);
  reader_.wait(entry, watcher);
  // A read that failed ahead of time gets this second try.
  if (!holds(entry)) load(entry, /*urgent=*/true);
  reader_.wait(entry, watcher);
  if (entry.failure) std::rethrow_exception(entry.failure);
  if (entry.is_packed) return {.packed = entry.memory.data()};
  ExpertBytes bytes;
  const std::byte* room = entry.memory.data();
  const auto next = [&](const FileExtent& extent) {
    return std::exchange(room, room + DiskReader::room_for(extent)) + DiskReader::start_of(extent);
  };
  for (std::size_t i = 0; i < expert.size(); ++i) bytes.at(i) = {next(expert.at(i).data), next(expert.at(i).scales)};
  return {.stored = bytes, .uses = entry.uses};
}

void ExpertCache::pack(const Expert& expert, Index bytes, const std::function<void(std::byte*)>& fill) {
  Entry& entry = entry_of(expert);
  while (memory_room() < bytes) {
    if (evict(/*urgent=*/false, entry.heat).size() == 0) return;
  }
  Pages packed(bytes);
  fill(packed.data());
  entry.memory = std::move(packed);
  entry.is_packed = true;
}

void ExpertCache::finish(const Expert& expert) {
  Entry& entry = entry_of(expert);
  entry.wanted = entry.unused = false;
  ++entry.uses;
  read_ahead();
}

void ExpertCache::read_ahead() {
  Index ahead = 0;
  for (Entry* entry : wanted_) {
    if (!entry->wanted) continue;
    if (!holds(*entry) && (ahead >= kMostReadAhead || !load(*entry, /*urgent=*/false))) return;
    ahead += entry->unused ? 1 : 0;
  }
  for (Entry* entry : guesses_) {
    if (!holds(*entry) && !load(*entry, /*urgent=*/false)) return;
  }
}

bool ExpertCache::load(Entry& entry, bool urgent) {
  const Index bytes = room_for(*entry.expert);
  if (entry.memory.size() == 0) {
    // Memory that changes hands need not be cleared and mapped again.
    Pages memory;
    while (memory.size() != bytes) {
      memory = Pages();
      memory = memory_room() >= bytes ? Pages(bytes) : evict(urgent);
      if (memory.size() > 0) continue;
      if (!urgent) return false;
      memory = Pages(bytes);  // Throws, saying what the limit is.
    }
    entry.memory = std::move(memory);
    resident_.push_back(&entry);
  }
  entry.unused = true;
  entry.is_packed = false;
  entry.uses = 0;
  reader_.restart(entry);
  std::byte* room = entry.memory.data();
  for (const StoredMatrix& matrix : *entry.expert) {
    for (const FileExtent* extent : {&matrix.data, &matrix.scales}) {
      reader_.read(*extent, std::exchange(room, room + DiskReader::room_for(*extent)), entry);
    }
  }
  return true;
}

// Takes the memory of the expert that will be missed least. Only if urgent, that may be one that is about to be used.
Pages ExpertCache::evict(bool urgent, double most_heat) {
  const auto worth = [&](const Entry* entry) {
    const ReadGroup state = reader_.state_of(*entry);
    return std::tuple(entry->wanted, entry->guessed || state.unfinished > 0, !state.incomplete, entry->heat);
  };
  const auto victim = std::ranges::min_element(resident_, {}, worth);
  if (victim == resident_.end()) return {};
  Entry& entry = **victim;
  if (!urgent && (entry.wanted || std::get<1>(worth(&entry)) || entry.heat > most_heat)) return {};
  reader_.withdraw([&](const ReadGroup& group) { return &group == &entry; });
  Watcher uninterrupted;
  reader_.wait(entry, uninterrupted);
  resident_.erase(victim);
  return std::move(entry.memory);
}

bool ExpertCache::reclaim() { return evict(/*urgent=*/true).size() > 0; }

}  // namespace gloam
