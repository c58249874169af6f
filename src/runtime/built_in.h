// The small networks whose weights lie in the program, so that they work offline. They run on the cpu, in F32.
#pragma once

#include "models/small_networks.h"
#include "runtime/device.h"

namespace gloam {

NamedWeights silero_weights();
NamedWeights resemblyzer_weights();

class BuiltInProgram {
 public:
  BuiltInProgram(Graph graph, int threads, Watcher& watcher);

  Program& operator*() const { return *program_; }
  Program* operator->() const { return program_.get(); }
  ThreadPool& pool() const { return device_.pool(); }

  // For a graph that takes (x, state) and gives (next state, result): moves the state on, and returns the result. An
  // empty state is the first.
  Rows step(const Matrix& x, Matrix& state, Watcher& watcher);

 private:
  Graph graph_;
  Device device_;
  std::unique_ptr<Program> program_;
};

}  // namespace gloam
