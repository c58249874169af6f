// How long work talks to whoever asked for it.
#pragma once

#include <string_view>

namespace gloam {

// The base class ignores everything. All calls come from the thread that started the work.
class Watcher {
 public:
  virtual ~Watcher() = default;

  // Called often, at points where the work can stop. Throw Cancelled to end it, or block to suspend it.
  virtual void poll() {}

  // A pass of a model, which can take minutes, has come this far, from 0 to 1.
  virtual void pass_progress(double /*share*/) {}

  // `total` is 0 when unknown. A stage ends with done == total.
  virtual void progress(std::string_view /*stage*/, double /*done*/, double /*total*/) {}

  // Something the user should know, such as a download that is about to start.
  virtual void note(std::string_view /*message*/) {}

  // The work goes on, but its result or speed is not what the user would assume.
  virtual void warn(std::string_view /*message*/) {}
};

}  // namespace gloam
