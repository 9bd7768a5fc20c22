#include "kernels/matmul/matmul.h"
#include "kernels/plain_math.h"

namespace braid::kernels {
namespace {

void write_row(const PanelProduct& product, int row, const float* sums) {
  float* output = product.output + row * product.output_stride;
  for (int lane = 0; lane < kPanelOutputs; ++lane) {
    output[lane] = product.accumulate ? output[lane] + sums[lane] : sums[lane];
  }
}

void multiply_q8(const PanelProduct& product) {
  const auto* blocks = static_cast<const Q8Block*>(product.panel);
  for (int row = 0; row < product.rows; ++row) {
    const InputGroup* inputs = static_cast<const InputGroup*>(product.input) + row * product.input_stride;
    float sums[kPanelOutputs] = {};
    for (int group = 0; group < product.groups; ++group) {
      const Q8Block& block = blocks[group];
      int dots[kPanelOutputs] = {};
      for (int step = 0; step < kGroupInputs / 4; ++step) {
        const std::int8_t* codes = inputs[group].codes + 4 * step;
        for (int lane = 0; lane < kPanelOutputs; ++lane) {
          for (int i = 0; i < 4; ++i)
            dots[lane] += static_cast<std::int16_t>((block.codes[step][lane][i] - 128) * codes[i]);
        }
      }
      for (int lane = 0; lane < kPanelOutputs; ++lane) {
        sums[lane] += static_cast<float>(dots[lane]) * (plain::widen(block.scales[lane]) * inputs[group].scale);
      }
    }
    write_row(product, row, sums);
  }
}

template <class Weight>
void multiply_floats(const PanelProduct& product) {
  for (int row = 0; row < product.rows; ++row) {
    const float* inputs = static_cast<const float*>(product.input) + row * product.input_stride;
    const auto* weights = static_cast<const Weight*>(product.panel);
    float sums[kPanelOutputs] = {};
    for (int input = 0; input < product.groups * kGroupInputs; ++input, weights += kPanelOutputs) {
      for (int lane = 0; lane < kPanelOutputs; ++lane) sums[lane] += plain::widen(weights[lane]) * inputs[input];
    }
    write_row(product, row, sums);
  }
}

void quantize(const float* values, int groups, InputGroup* output) {
  for (int group = 0; group < groups; ++group, values += kGroupInputs) {
    InputGroup& packed = output[group];
    packed.scale = plain::largest_magnitude(values, kGroupInputs) / 127;
    const float inverse = packed.scale > 0 ? 1 / packed.scale : 0;
    packed.offset = 0;
    for (int i = 0; i < kGroupInputs; ++i) {
      packed.codes[i] = static_cast<std::int8_t>(plain::nearest_code(values[i] * inverse));
      packed.offset -= 128 * packed.codes[i];
    }
  }
}

}  // namespace

const MatmulKernels& plain_matmul_kernels() {
  static constexpr MatmulKernels kKernels{multiply_q8, multiply_floats<Bfloat16>, multiply_floats<float>, quantize};
  return kKernels;
}

}  // namespace braid::kernels
