#include "backends/cpu/kernels/rows.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/rows.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {
namespace {

constexpr float kLog2E = std::numbers::log2e_v<float>;

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats small = exp2_of(hn::Mul(hn::Abs(x), all(-kLog2E)));
  return hn::Div(hn::IfNegativeThenElse(x, small, all(1)), hn::Add(small, all(1)));
}

// x · Φ(x), with the normal distribution's tail from Abramowitz and Stegun 26.2.17, which is good to 7.5e-8.
HWY_INLINE Floats gelu(Floats x) {
  const Floats magnitude = hn::Abs(x);
  const Floats t = hn::Div(all(1), hn::MulAdd(magnitude, all(0.2316419F), all(1)));
  Floats series = hn::MulAdd(all(1.330274429F), t, all(-1.821255978F));
  series = hn::MulAdd(series, t, all(1.781477937F));
  series = hn::MulAdd(series, t, all(-0.356563782F));
  series = hn::MulAdd(series, t, all(0.319381530F));
  constexpr float kLog2OfPeakDensity = -1.32574806F;  // Of 1 / sqrt(2π).
  const Floats density = exp2_of(hn::MulAdd(hn::Mul(x, x), all(-kLog2E / 2), all(kLog2OfPeakDensity)));
  return hn::NegMulAdd(hn::Mul(magnitude, density), hn::Mul(series, t), hn::ZeroIfNegative(x));
}

// x · (1 + tanh(u)) / 2 is x · sigmoid(2u).
HWY_INLINE Floats gelu_tanh(Floats x) {
  constexpr float kTwiceRootOfTwoOverPi = 1.59576912F;
  const Floats cubic = hn::Mul(x, hn::MulAdd(hn::Mul(x, x), all(0.044715F), all(1)));
  return hn::Mul(x, sigmoid(hn::Mul(cubic, all(kTwiceRootOfTwoOverPi))));
}

// x · tanh(log(1 + eˣ)) is x · n / (n + 2) with n = eˣ(eˣ + 2). For positive x, both are divided by e²ˣ.
HWY_INLINE Floats mish(Floats x) {
  const Floats e = exp2_of(hn::Mul(hn::Abs(x), all(-kLog2E)));
  const Floats n = hn::IfNegativeThenElse(x, hn::Mul(e, hn::Add(e, all(2))), hn::MulAdd(e, all(2), all(1)));
  return hn::Div(hn::Mul(x, n), hn::MulAdd(hn::IfNegativeThenElse(x, all(1), hn::Mul(e, e)), all(2), n));
}

// sin² has the period π, so Taylor's series is needed only up to π / 2, where its error is 6e-8.
HWY_INLINE Floats squared_sine(Floats x) {
  const Floats periods = hn::Round(hn::Mul(x, all(std::numbers::inv_pi_v<float>)));
  constexpr float kPiHigh = 3.140625F;  // It has few bits, so that its multiples are exact.
  x = hn::NegMulAdd(periods, all(static_cast<float>(std::numbers::pi - kPiHigh)),
                    hn::NegMulAdd(periods, all(kPiHigh), x));
  const Floats square = hn::Mul(x, x);
  Floats series = all(-1.0F / 39916800);
  for (const float term : {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F})
    series = hn::MulAdd(series, square, all(term));
  return hn::Mul(square, hn::Mul(series, series));
}

HWY_INLINE Floats apply(Activation activation, Floats x) {
  switch (activation) {
    case Activation::kGelu:
      return gelu(x);
    case Activation::kGeluTanh:
      return gelu_tanh(x);
    case Activation::kSilu:
      return hn::Mul(x, sigmoid(x));
    case Activation::kRelu:
      return hn::ZeroIfNegative(x);
    case Activation::kElu:
      return hn::IfNegativeThenElse(x, hn::Sub(exp2_of(hn::Mul(hn::Abs(x), all(-kLog2E))), all(1)), x);
    case Activation::kMish:
      return mish(x);
    case Activation::kTanh:
      return hn::MulSub(sigmoid(hn::Add(x, x)), all(2), all(1));
    case Activation::kNone:
      break;
  }
  return x;
}

void finish(const float* x, Index count, const Epilogue& epilogue, float* out) {
  const auto [bias, activation, multiplier, addend] = epilogue;
  for (Index i = 0; i < count; i += kLanes) {
    const Index left = count - i;
    Floats values = load(x + i, left);
    if (bias != nullptr) values = hn::Add(values, load(bias + i, left));
    values = apply(activation, values);
    if (multiplier != nullptr) values = hn::Mul(values, load(multiplier + i, left));
    if (addend != nullptr) values = hn::Add(values, load(addend + i, left));
    store(values, out + i, left);
  }
}

// The gain is `gain` plus `base`.
HWY_INLINE void normalize_with(const float* x, Index count, float base, const float* gain, const float* bias,
                               float epsilon, bool centred, float* out) {
  Floats sums = hn::Zero(kF32);
  for (Index i = 0; centred && i < count; i += kLanes) sums = hn::Add(sums, load(x + i, count - i));
  const Floats mean = all(hn::ReduceSum(kF32, sums) / static_cast<float>(count));

  Floats squares = hn::Zero(kF32);
  for (Index i = 0; i < count; i += kLanes) {
    Floats deviation = hn::Sub(load(x + i, count - i), mean);
    if (count - i < kLanes) deviation = hn::IfThenElseZero(hn::FirstN(kF32, count - i), deviation);
    squares = hn::MulAdd(deviation, deviation, squares);
  }
  const Floats inverse = all(1 / std::sqrt(hn::ReduceSum(kF32, squares) / static_cast<float>(count) + epsilon));

  for (Index i = 0; i < count; i += kLanes) {
    const Index left = count - i;
    const Floats normed = hn::Mul(hn::Sub(load(x + i, left), mean), inverse);
    store(hn::MulAdd(normed, hn::Add(load(gain + i, left), all(base)),
                     bias != nullptr ? load(bias + i, left) : hn::Zero(kF32)),
          out + i, left);
  }
}

void normalize(const float* x, Index count, const float* gain, const float* bias, float epsilon, bool centred,
               float* out) {
  normalize_with(x, count, 0, gain, bias, epsilon, centred, out);
}

void modulate(const float* x, Index count, const float* scale, const float* shift, float epsilon, float* out) {
  normalize_with(x, count, 1, scale, shift, epsilon, /*centred=*/true, out);
}

void scale_by_sign(const float* x, Index count, float positive, float negative, float* out) {
  for (Index i = 0; i < count; i += kLanes) {
    const Floats values = load(x + i, count - i);
    store(hn::Mul(values, hn::IfNegativeThenElse(values, all(negative), all(positive))), out + i, count - i);
  }
}

void add_squared_sine(const float* x, Index count, const float* alpha, float* out) {
  for (Index i = 0; i < count; i += kLanes) {
    const Floats values = load(x + i, count - i);
    const Floats alphas = load(alpha + i, count - i);
    const Floats ripple = hn::Div(squared_sine(hn::Mul(values, alphas)), hn::Add(alphas, all(op::Snake::kEpsilon)));
    store(hn::Add(values, ripple), out + i, count - i);
  }
}

void rotate(const float* x, Index heads, Index head_size, const float* angles, Index pairs, Pairing pairing,
            float* out) {
  for (Index head = 0; head < heads; ++head, x += head_size, out += head_size) {
    for (Index k = 0; k < pairs; k += kLanes) {
      const Index left = pairs - k;
      const Floats cosines = load(angles + k, left);
      const Floats sines = load(angles + pairs + k, left);
      if (pairing == Pairing::kHalves) {
        const Floats a = load(x + k, left);
        const Floats b = load(x + pairs + k, left);
        store(hn::NegMulAdd(b, sines, hn::Mul(a, cosines)), out + k, left);
        store(hn::MulAdd(a, sines, hn::Mul(b, cosines)), out + pairs + k, left);
        continue;
      }
      const Floats low = load(x + 2 * k, 2 * left);
      const Floats high = load(x + 2 * k + kLanes, 2 * left - kLanes);
      const Floats a = hn::ConcatEven(kF32, high, low);
      const Floats b = hn::ConcatOdd(kF32, high, low);
      const Floats new_a = hn::NegMulAdd(b, sines, hn::Mul(a, cosines));
      const Floats new_b = hn::MulAdd(a, sines, hn::Mul(b, cosines));
      store(hn::InterleaveWholeLower(kF32, new_a, new_b), out + 2 * k, 2 * left);
      if (2 * left > kLanes)
        store(hn::InterleaveWholeUpper(kF32, new_a, new_b), out + 2 * k + kLanes, 2 * left - kLanes);
    }
    for (Index c = 2 * pairs; c < head_size; c += kLanes) store(load(x + c, head_size - c), out + c, head_size - c);
  }
}

}  // namespace
}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gloam::cpu {

HWY_EXPORT(finish);
HWY_EXPORT(normalize);
HWY_EXPORT(modulate);
HWY_EXPORT(scale_by_sign);
HWY_EXPORT(add_squared_sine);
HWY_EXPORT(rotate);

void modulate(const float* x, Index count, const float* scale, const float* shift, float epsilon, float* out) {
  HWY_DYNAMIC_DISPATCH(modulate)(x, count, scale, shift, epsilon, out);
}

void scale_by_sign(const float* x, Index count, float positive, float negative, float* out) {
  HWY_DYNAMIC_DISPATCH(scale_by_sign)(x, count, positive, negative, out);
}

void add_squared_sine(const float* x, Index count, const float* alpha, float* out) {
  HWY_DYNAMIC_DISPATCH(add_squared_sine)(x, count, alpha, out);
}

void finish(const float* x, Index count, const Epilogue& epilogue, float* out) {
  HWY_DYNAMIC_DISPATCH(finish)(x, count, epilogue, out);
}

void normalize(const float* x, Index count, const float* gain, const float* bias, float epsilon, bool centred,
               float* out) {
  HWY_DYNAMIC_DISPATCH(normalize)(x, count, gain, bias, epsilon, centred, out);
}

void rotate(const float* x, Index heads, Index head_size, const float* angles, Index pairs, Pairing pairing,
            float* out) {
  HWY_DYNAMIC_DISPATCH(rotate)(x, heads, head_size, angles, pairs, pairing, out);
}

}  // namespace gloam::cpu
#endif
