// Where processors with the same instructions are served best by different kernels.
#pragma once

namespace gloam::cpu {

struct Tuning {
  // With AVX-512, AMD's cores have four pipes that add bytes, of which two multiply. Intel's have two that do both.
  bool has_spare_adders = false;
  // They also permute bytes from two vectors in one step, and gather slowly.
  bool permutes_quickly = false;
  // A Zen 5 reads GGUF's blocks fastest as one stream, whose lines are first asked for as data that will not be used
  // again.
  bool streams_past_caches = false;
};

// This processor's. Tests change it to reach the kernels of others.
extern Tuning tuning;

}  // namespace gloam::cpu
