#include "runtime/built_in.h"

#include <algorithm>
#include <cstring>

#include "base/embedded.h"
#include "base/json.h"

namespace gloam {

GLOAM_EMBED(silero_file, "silero_vad.safetensors")
GLOAM_EMBED(resemblyzer_file, "resemblyzer.safetensors")

namespace {

// The file was pinned by its hash when gloam was built, and holds only F32.
NamedWeights weights_in(std::string_view file) {
  Index header_bytes = 0;
  std::memcpy(&header_bytes, file.data(), sizeof header_bytes);
  const Json header = Json::parse(file.substr(sizeof header_bytes, header_bytes), "the built-in weights");
  return [header, data = file.substr(sizeof header_bytes + header_bytes)](const std::string& name) {
    const std::vector<Json> shape = header[name]["shape"].items();
    const Index taps = shape.size() == 3 ? shape[2].size() : 1;
    const Index channels = shape.at(shape.size() > 1 ? 1 : 0).size();
    Matrix matrix(shape.size() > 1 ? shape[0].size() : 1, taps * channels);
    const char* stored = data.data() + header[name]["data_offsets"].items().at(0).integer(0, std::ssize(data));
    for (Index i = 0; i < std::ssize(matrix.values); ++i) {
      float* place = matrix.row(i / matrix.channels) + i % taps * channels + i % matrix.channels / taps;
      std::memcpy(place, stored + i * sizeof(float), sizeof(float));
    }
    return weight_from(name, std::move(matrix));
  };
}

}  // namespace

NamedWeights silero_weights() { return weights_in(silero_file()); }
NamedWeights resemblyzer_weights() { return weights_in(resemblyzer_file()); }

BuiltInProgram::BuiltInProgram(Graph graph, int threads, Watcher& watcher)
    : graph_(std::move(graph)),
      device_({.threads = threads}, /*for_package=*/false),
      program_(device_.backend().compile({.facts = {.name = graph_.name(), .runs_once = true}, .graph = &graph_},
                                         watcher)) {}

Rows BuiltInProgram::step(const Matrix& x, Matrix& state, Watcher& watcher) {
  if (state.rows == 0) state = Matrix(x.rows, graph_.values()[graph_.inputs().at(1)].channels);
  const Sequence sequence{{Feed(x), Feed(state)}};
  program_->run({&sequence, 1}, watcher);
  std::ranges::copy(program_->output(0).values, state.values.begin());
  return program_->output(0, 1);
}

}  // namespace gloam
