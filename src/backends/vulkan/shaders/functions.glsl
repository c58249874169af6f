// The activations. Vulkan allows its own sine an error of 2^-11, and its tanh may overflow, so both are made here.

float hyperbolic_tangent(float x) {
  if (abs(x) < 0.1) return x * (1 + x * x * (-1.0 / 3 + x * x * 2 / 15));
  return sign(x) * (1 - 2 / (exp(min(2 * abs(x), 30)) + 1));
}

// Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
float error_function(float x) {
  const float t = 1 / (1 + 0.3275911 * abs(x));
  const float series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return sign(x) * (1 - series * exp(-x * x));
}

float sigmoid(float x) { return 1 / (1 + exp(min(-x, 80))); }

// Taylor's series, after taking away the nearest multiple of pi in two parts, of which the first is exact.
float squared_sine(float x) {
  const float turns = round(x * 0.318309886);
  precise float rest = x - turns * 3.140625 - turns * 9.67653590e-4;
  float sine = 1;
  [[unroll]] for (float n = 12; n > 0; n -= 2) sine = 1 - sine * rest * rest * (1 / (n * (n + 1)));
  return sine * rest * sine * rest;
}

// In the order of Activation.
float activate(uint function, float x) {
  switch (function) {
    case 1: return x * (1 + error_function(x * 0.707106781)) / 2;
    case 2: return x * sigmoid(1.595769122 * (x + 0.044715 * x * x * x));
    case 3: return x * sigmoid(x);
    case 4: return x < 0 ? 0 : x;
    case 5: return x > 0 ? x : exp(x) - 1;
    case 6: {
      const float power = exp(min(x, 20));
      return x * power * (power + 2) / (power * (power + 2) + 2);
    }
    case 7: return hyperbolic_tangent(x);
  }
  return x;
}
