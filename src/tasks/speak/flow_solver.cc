#include "tasks/speak/flow_solver.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "models/glm_tts/flow.h"
#include "models/glm_tts/glm_tts.h"
#include "models/glm_tts/speech_tokenizer.h"

namespace gloam {
namespace {

constexpr float kGuidance = 0.7F;

// From 0 to 1, closer together at the start. Rounded as PyTorch rounds them, since the network sees 1000 times each.
std::vector<float> step_times(Index steps) {
  const float stride = 1 / static_cast<float>(steps);
  std::vector<float> times(steps + 1);
  for (Index k = 1; k <= steps; ++k) {
    const float share =
        k < (steps + 1) / 2 ? stride * static_cast<float>(k) : std::fma(-stride, static_cast<float>(steps - k), 1.0F);
    times[k] = times[k - 1] + (1 - std::cos(share * 0.5F * std::numbers::pi_v<float>) - times[k - 1]);
  }
  return times;
}

// A frame sees to the end of its block, and some way ahead in any case. The blocks are the voice and the chunks,
// measured as in training: at 12.5 codes a second, 22,050 Hz and a hop of 256.
Tokens visible_in_chunks(Index voice_codes, Index frames) {
  constexpr Index kLongestShortBlock = 172;
  Tokens visible;
  for (std::size_t block = 0; std::ssize(visible) < frames; ++block) {
    const Index codes = block == 0 ? voice_codes : kChunkings.at(std::min(block, kChunkings.size()) - 1).codes;
    const auto size = static_cast<Index>(static_cast<double>(codes) / 12.5 * 22050 / 256);
    const Index ahead = size <= kLongestShortBlock ? size / 2 : 2 * size / 3;
    const Index end = std::ssize(visible) + size;
    for (Index frame = end - size; frame < std::min(end, frames); ++frame)
      visible.push_back(static_cast<TokenId>(std::max(end, frame + 1 + ahead)));
  }
  return visible;
}

}  // namespace

FlowSolver::FlowSolver(LoadedModel& model, Watcher& watcher)
    : modulation_(model.compile(tts::kModulationGraph, watcher)),
      context_(model.compile(tts::kContextGraph, watcher)),
      velocity_(model.compile(tts::kVelocityGraph, watcher)) {}

Matrix FlowSolver::modulation(const VoiceFeatures& voice, Index steps, Watcher& watcher) {
  const std::vector<float> times = step_times(steps);
  Matrix features(2 * steps, kTimeFeatures);
  Matrix speakers(2 * steps, kSpeakerSize);
  for (Index row = 0; row < 2 * steps; ++row) {
    write_time_features(times[row / 2], {features.row(row), kTimeFeatures});
    if (row % 2 == 0) std::copy_n(voice.speaker.row(0), kSpeakerSize, speakers.row(row));
  }
  return run_once(*modulation_, {{Feed(features), Feed(speakers)}}, watcher);
}

std::array<Matrix, 2> FlowSolver::contexts(const VoiceFeatures& voice, std::span<const TokenId> codes,
                                           Watcher& watcher) {
  Tokens all = voice.codes;
  all.insert(all.end(), codes.begin(), codes.end());
  // In doubles, as in training, which makes it a frame short for some lengths.
  const auto frames = static_cast<Index>(static_cast<double>(all.size()) / kCodesPerSecond * kFramesPerSecond);
  if (frames <= voice.mel.rows) fail("the voice's mel is longer than its codes and the new ones together");
  const float codes_per_frame = static_cast<float>(all.size()) / static_cast<float>(frames);
  Tokens frame_codes(frames);
  Tokens positions(frames);
  for (Index frame = 0; frame < frames; ++frame) {
    frame_codes[frame] =
        all[std::min(static_cast<Index>(static_cast<float>(frame) * codes_per_frame), std::ssize(all) - 1)];
    positions[frame] = static_cast<TokenId>(std::min(frame, kFlowPositions - 1));
  }
  Matrix prompt(frames, kSpeechMelBins);
  std::ranges::copy(voice.mel.values, prompt.row(0));

  const Matrix both = run_once(*context_, {{Feed(frame_codes), Feed(positions), Feed(prompt)}}, watcher);
  if (both.rows != frames || both.channels % 2 != 0) fail("the flow's context does not give two halves for each frame");
  const Index width = both.channels / 2;
  std::array halves = {Matrix(frames, width), Matrix(frames, width)};
  for (Index half = 0; half < 2 * both.rows; ++half)
    std::copy_n(both.row(0) + half * width, width, halves.at(half % 2).row(half / 2));
  return halves;
}

Matrix FlowSolver::solve(const VoiceFeatures& voice, const Matrix& modulation, std::span<const TokenId> codes,
                         const Noise& noise, Watcher& watcher, FlowHistory* history) {
  const std::array<Matrix, 2> context = contexts(voice, codes, watcher);
  const Index frames = context[0].rows;
  const Tokens visible = history != nullptr ? visible_in_chunks(std::ssize(voice.codes), frames)
                                            : Tokens(frames, static_cast<TokenId>(frames));
  const Index steps = modulation.rows / 2;
  const std::vector<float> times = step_times(steps);
  if (history != nullptr) history->before_step.resize(steps);

  Matrix x(frames, kSpeechMelBins);
  noise(x.values);
  for (Index step = 0; step < steps; ++step) {
    if (history != nullptr) {
      Matrix& earlier = history->before_step[step];
      std::copy_n(earlier.values.begin(),
                  std::clamp<Index>(earlier.rows - history->unsettled_frames + 1, 0, std::min(earlier.rows, frames)) *
                      x.channels,
                  x.values.begin());
      earlier = x;
    }
    const auto pass = [&](Index side) {
      return Sequence{{Feed(x), Feed(context.at(side)), Feed(modulation.row(2 * step + side), 1, modulation.channels),
                       Feed(visible)}};
    };
    velocity_->run(std::array{pass(0), pass(1)}, watcher);
    const std::span<const float> guided = velocity_->output(0).values;
    const std::span<const float> unguided = velocity_->output(1).values;
    if (guided.size() != x.values.size() || unguided.size() != guided.size())
      fail("the flow does not give {} values a frame", kSpeechMelBins);
    for (std::size_t i = 0; i < x.values.size(); ++i)
      x.values[i] += (times[step + 1] - times[step]) * ((1 + kGuidance) * guided[i] - kGuidance * unguided[i]);
  }
  return {std::span(x.values).subspan(voice.mel.values.size()), kSpeechMelBins};
}

}  // namespace gloam
