#include "tasks/transcribe/speaker_clusters.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

namespace gloam {
namespace {

using Labels = std::vector<Index>;
using Centres = std::vector<std::vector<float>>;
using Sample = std::vector<const VoicePrint*>;

constexpr Index kMostSampled = 500;
constexpr double kLeastSeconds = 1.2;  // Shorter windows gather by their length more than by their voice.
constexpr Index kMostGuessed = 10;
constexpr double kLeastPairs = 2;
constexpr float kFurtherMargin = 0.94F;  // The more groups are tried, the likelier that two differ by chance.
constexpr int kRefinements = 8;

Sample sample_of(std::span<const VoicePrint> prints, Index count) {
  Sample usable;
  for (const double least : {kLeastSeconds, 0.0}) {
    usable.clear();
    for (const VoicePrint& print : prints) {
      if (print.end - print.start >= least) usable.push_back(&print);
    }
    if (std::ssize(usable) >= std::max<Index>(2 * count, 1)) break;
  }
  Sample sample(std::min(std::ssize(usable), kMostSampled));
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = usable[i * usable.size() / sample.size()];
  return sample;
}

// Ward's method: the labels at each count of groups, up to `most`. It always joins the two whose union adds the least
// variance.
std::map<Index, Labels> ward_tree(const Matrix& alike, Index most) {
  const Index size = alike.rows;
  Matrix cost = alike;
  for (float& value : cost.values) value = 1 - value;
  std::vector<float> members(size, 1);
  Labels labels(size);
  std::iota(labels.begin(), labels.end(), 0);
  Labels alive = labels;
  std::map<Index, Labels> tree;
  while (true) {
    if (std::ssize(alive) <= most) tree[std::ssize(alive)] = labels;
    if (alive.size() == 1) return tree;
    Index a = alive[0];
    Index b = alive[1];
    for (auto i = alive.begin(); i != alive.end(); ++i) {
      for (auto j = i + 1; j != alive.end(); ++j) {
        if (cost.row(*i)[*j] < cost.row(a)[b]) std::tie(a, b) = std::pair(*i, *j);
      }
    }
    std::erase(alive, b);
    for (const float joined = cost.row(a)[b]; const Index k : alive) {
      cost.row(k)[a] = cost.row(a)[k] = ((members[a] + members[k]) * cost.row(a)[k] +
                                         (members[b] + members[k]) * cost.row(b)[k] - members[k] * joined) /
                                        (members[a] + members[b] + members[k]);
    }
    members[a] += members[b];
    std::ranges::replace(labels, b, a);
  }
}

// k-means from these labels, which it leaves as indices of the centres.
Centres refine(const Sample& sample, Labels& labels) {
  Centres centres;
  for (int round = 0; round < kRefinements; ++round) {
    std::map<Index, std::vector<float>> sums;
    for (std::size_t i = 0; i < sample.size(); ++i) {
      std::vector<float>& sum = sums.try_emplace(labels[i], sample[i]->embedding.size()).first->second;
      std::ranges::transform(sum, sample[i]->embedding, sum.begin(), std::plus());
    }
    centres.clear();
    for (auto& [label, sum] : sums) {
      for (const float length = std::sqrt(likeness(sum, sum)) + 1e-20F; float& value : sum) value /= length;
      centres.push_back(std::move(sum));
    }
    for (std::size_t i = 0; i < sample.size(); ++i) {
      labels[i] = std::ranges::max_element(centres, {},
                                           [&](const auto& centre) { return likeness(centre, sample[i]->embedding); }) -
                  centres.begin();
    }
  }
  return centres;
}

// How alike the two closest groups are, against how alike each is to itself. Windows that overlap prove nothing.
double closest_groups(const Sample& sample, const Matrix& alike, const Labels& labels, Index count) {
  Matrix sums(count, count);
  Matrix pairs(count, count);
  for (Index i = 0; i < alike.rows; ++i) {
    for (Index j = 0; j < i; ++j) {
      if (sample[j]->end > sample[i]->start + 0.01) continue;
      const auto [low, high] = std::minmax(labels[i], labels[j]);
      sums.row(low)[high] += alike.row(i)[j];
      ++pairs.row(low)[high];
    }
  }
  const auto mean = [&](Index a, Index b) { return sums.row(a)[b] / pairs.row(a)[b]; };
  double closest = 0;
  for (Index b = 0; b < count; ++b) {
    if (pairs.row(b)[b] < kLeastPairs) return std::numeric_limits<double>::infinity();
    for (Index a = 0; a < b; ++a) closest = std::max<double>(closest, mean(a, b) / std::sqrt(mean(a, a) * mean(b, b)));
  }
  return closest;
}

}  // namespace

float likeness(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
}

Centres speaker_centres(std::span<const VoicePrint> prints, Index count, float most_likeness) {
  const Sample sample = sample_of(prints, count);
  if (sample.empty()) return {};
  Matrix alike(std::ssize(sample), std::ssize(sample));
  for (Index i = 0; i < alike.rows; ++i) {
    for (Index j = 0; j <= i; ++j)
      alike.row(i)[j] = alike.row(j)[i] = likeness(sample[i]->embedding, sample[j]->embedding);
  }
  Centres chosen;
  for (auto& [groups, labels] : ward_tree(alike, count > 0 ? count : kMostGuessed)) {
    Centres centres = refine(sample, labels);
    const float most = most_likeness * (groups > 2 ? kFurtherMargin : 1);
    if (count > 0 || groups == 1 || closest_groups(sample, alike, labels, std::ssize(centres)) < most)
      chosen = std::move(centres);
  }
  return chosen;
}

}  // namespace gloam
