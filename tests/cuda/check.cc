#include "cuda/check.h"

#include <fmt/ranges.h>

#include <cmath>
#include <list>
#include <random>

namespace gloam::cuda {
namespace {

// Random inputs for one run.
class Inputs {
 public:
  Inputs(const Graph& graph, const Trial& trial, Index run) : random_(run + 1) {
    for (const Index rows : trial.runs[run]) {
      Sequence& sequence = batch.emplace_back();
      sequence.chosen_rows = std::min<Index>(rows, 1 + std::ssize(batch) % 2);
      for (std::size_t input = 0; input < graph.inputs().size(); ++input) {
        const ValueInfo& info = graph.values()[graph.inputs()[input]];
        const bool stands_alone = graph.spaces()[info.space].kind == RowSpace::Kind::kGiven &&
                                  info.space != graph.values()[graph.inputs()[0]].space;
        Index count = stands_alone ? (run == 0 ? trial.second_rows + rows : 0) : graph.rows_in(info.space, rows);
        if (graph.is_vector(graph.inputs()[input])) count = 1;
        sequence.inputs.at(input) = info.type == ValueType::kInteger
                                        ? Feed(random_ids(count, trial.ids))
                                        : Feed(matrices_.emplace_back(random_matrix(count, info.channels, random_())));
      }
    }
  }

  std::vector<Sequence> batch;

 private:
  const Tokens& random_ids(Index count, TokenId limit) {
    Tokens& ids = ids_.emplace_back(count);
    for (TokenId& id : ids) id = static_cast<TokenId>(random_() % limit);
    return ids;
  }

  std::minstd_rand random_;
  std::list<Matrix> matrices_;
  std::list<Tokens> ids_;
};

double root_mean_square(std::span<const float> values) {
  double squares = 0;
  for (const float value : values) squares += std::isinf(value) ? 0 : double{value} * value;
  return std::sqrt(squares / static_cast<double>(values.size()));
}

}  // namespace

void expect(bool holds, std::string_view what) {
  if (!holds) throw std::logic_error(fmt::format("expected {}", what));
}

void expect_close(std::span<const float> actual, std::span<const float> expected, double tolerance,
                  std::string_view what, Index channels) {
  expect(actual.size() == expected.size(),
         fmt::format("{} values in {}, not {}", expected.size(), what, actual.size()));
  const double of_all = root_mean_square(expected);
  double allowed = tolerance * of_all;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (channels > 0 && i % channels == 0)
      allowed = tolerance * std::max(of_all, root_mean_square(expected.subspan(i, channels)));
    if (actual[i] == expected[i] || std::abs(actual[i] - expected[i]) <= allowed) continue;
    expect(false, fmt::format("{} within {:.2g} at {} of {} in {}, not {}", expected[i], allowed, i, actual.size(),
                              what, actual[i]));
  }
}

void expect_failure(const std::function<void()>& work, std::string_view text) {
  std::string message = "success";
  try {
    work();
  } catch (const Error& error) {
    message = error.what();
  }
  expect(message.find(text) != std::string::npos, fmt::format("a failure with {:?}, not {:?}", text, message));
}

void compare(Bench& bench, const Graph& graph, const Trial& trial) {
  const std::array programs = {bench.on_gpu(graph, trial.precision), bench.on_cpu(graph)};
  std::array<std::vector<std::unique_ptr<Cache>>, 2> caches;
  for (Index run = 0; run < std::ssize(trial.runs); ++run) {
    Inputs inputs(graph, trial, run);
    for (const int side : {0, 1}) {
      for (std::size_t sequence = 0; sequence < inputs.batch.size(); ++sequence) {
        if (sequence == caches.at(side).size()) caches.at(side).push_back(programs.at(side)->new_cache());
        inputs.batch[sequence].cache = caches.at(side)[sequence].get();
      }
      programs.at(side)->run(inputs.batch, bench.watcher);
    }
    for (int index = 0; index < std::ssize(graph.outputs()); ++index) {
      for (Index sequence = 0; sequence < std::ssize(inputs.batch); ++sequence) {
        expect_close(programs[0]->output(sequence, index).values, programs[1]->output(sequence, index).values,
                     trial.tolerance,
                     fmt::format("{} of {} at {}, run {} {}, sequence {}", graph.values()[graph.outputs()[index]].name,
                                 graph.name(), name_of(trial.precision), run, trial.runs[run], sequence),
                     graph.values()[graph.outputs()[index]].channels);
      }
    }
  }
}

}  // namespace gloam::cuda
