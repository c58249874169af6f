// Logits on the device against those on the host.
#include <cmath>

#include "backends/cuda/device_logits.h"
#include "cuda/check.h"

namespace gloam::cuda {
namespace {

// The same row in both places.
struct Twins {
  Twins(Device& device, std::vector<float> row)
      : values(std::move(row)), memory(device, std::ssize(values) * 4), host(values), gpu(device) {
    device.copy(memory.data(), values.data(), std::ssize(values) * 4);
    device.wait();
    gpu.over(memory.data<float>(), std::ssize(values));
  }

  std::vector<float> values;
  Buffer memory;
  HostLogits host;
  DeviceLogits gpu;
};

// In quarters, so that there are ties.
std::vector<float> coarse_row(Index size) {
  std::vector<float> row = random_values(size, 1, 3);
  for (float& logit : row) logit = std::round(4 * logit) / 4;
  return row;
}

void steer(Logits& logits) {
  for (Index token = 0; token < logits.size(); token += 1 + logits.size() / 100) {
    logits.penalize(token, 1.3F);
    logits.add(token, 2.5F);
  }
  logits.forbid(logits.size() / 2, logits.size() * 3 / 4);
}

void questions(Bench& bench) {
  for (const Index size : {5, 1025, 51865}) {
    Twins twins(bench.device, coarse_row(size));
    for (int round = 0; round < 2; ++round, steer(twins.host), steer(twins.gpu)) {
      for (const auto& [first, end] : {std::pair<Index, Index>(0, size), {1, size / 2}, {size / 2, size * 3 / 4}}) {
        const ScoredToken ours = twins.gpu.best_of(first, end);
        const ScoredToken theirs = twins.host.best_of(first, end);
        expect(ours.token == theirs.token && ours.logit == theirs.logit, "the same best token");
        expect_close(std::array{twins.gpu.log_sum_exp_of(first, end)},
                     std::array{twins.host.log_sum_exp_of(first, end)}, 1e-5, "the total");
      }
      expect(twins.gpu.at(0) == twins.host.at(0), "the same logit");
      const auto same = [](ScoredToken a, ScoredToken b) { return a.token == b.token && a.logit == b.logit; };
      expect(std::ranges::equal(twins.gpu.likeliest(20), twins.host.likeliest(20), same), "the same likeliest tokens");
    }
  }
}

void draws(Bench& bench) {
  for (const Index size : {5, 32769}) {
    Twins twins(bench.device, coarse_row(size));
    steer(twins.host);
    steer(twins.gpu);
    for (Draw draw : {Draw{0},
                      {0, 0.7F, 25},
                      {0, 1, 0, 0.9F},
                      {0, 1.5F, 40, 0.5F},
                      {0, 1, 25, 0.8F, true},
                      {0, 1, 0, 0},
                      {0, 0.01F, 99999}}) {
      for (const double uniform : {0.0, 0.137, 0.5123, 0.931}) {
        draw.uniform = uniform;
        const TokenId ours = twins.gpu.draw(draw);
        const TokenId theirs = twins.host.draw(draw);
        expect(ours == theirs, fmt::format("token {}, not {}, at {} with top_k {} and top_p {}", theirs, ours, uniform,
                                           draw.top_k, draw.top_p));
      }
    }
  }
}

void damage(Bench& bench) {
  for (const float bad : {NAN, INFINITY}) {
    std::vector<float> row = coarse_row(3000);
    row[1234] = bad;
    expect(!std::isfinite(Twins(bench.device, row).gpu.best().logit), "a best logit that is not finite");
  }
}

}  // namespace

Checks logits_checks() {
  return {{"questions about logits", questions}, {"draws from logits", draws}, {"damaged logits", damage}};
}

}  // namespace gloam::cuda
