#include "kernels/kernel_test.h"
#include "kernels/matmul/pack.h"

namespace braid::test {
namespace {

using namespace kernels;

constexpr int kGroups = 5, kInputs = kGroups * kGroupInputs;

std::vector<std::byte> pack(WeightFormat format, const Floats& weights) {
  std::vector<std::byte> panel(panel_bytes(format, kGroups));
  for (int output = 0; output < kPanelOutputs; ++output)
    pack_row(format, &weights[output * kInputs], kGroups, output, panel.data());
  return panel;
}

Floats multiply(const KernelSet& set, WeightFormat format, const Floats& weights, std::span<const float> inputs) {
  const int rows = static_cast<int>(inputs.size()) / kInputs;
  const std::vector<std::byte> panel = pack(format, weights);
  Floats output(rows * kPanelOutputs, 1);
  PanelProduct product{panel.data(), kGroups, inputs.data(), kInputs, rows, output.data(), kPanelOutputs, true};
  if (format == WeightFormat::kQ8) {
    std::vector<InputGroup> codes(rows * kGroups);
    set.matmul.quantize(inputs.data(), rows * kGroups, codes.data());
    product.input = codes.data();
    product.input_stride = kGroups;
    set.matmul.multiply_q8(product);
  } else {
    (format == WeightFormat::kBfloat16 ? set.matmul.multiply_bfloat16 : set.matmul.multiply_float32)(product);
  }
  return output;
}

TEST_P(Kernels, ProductsMatchTheirTwinsAndDoNotDependOnTheRowCount) {
  const Floats weights = noise(kPanelOutputs * kInputs), inputs = noise(20 * kInputs);
  for (const WeightFormat format : {WeightFormat::kQ8, WeightFormat::kBfloat16, WeightFormat::kFloat32}) {
    const Floats all = multiply(set, format, weights, inputs);
    EXPECT_TRUE(all_near(all, multiply(plain, format, weights, inputs), 1e-4));
    for (int rows = 1; rows < 20; ++rows) {
      const Floats last = multiply(set, format, weights, std::span(inputs).last(rows * kInputs));
      EXPECT_TRUE(all_near(last, std::span(all).last(last.size()), 0)) << rows;
    }
  }
}

TEST_P(Kernels, TheLargestCodesDoNotSaturate) {
  for (const float weight : {127.0F, -127.0F}) {
    for (const float input : {127.0F, -127.0F}) {
      EXPECT_EQ(multiply(set, WeightFormat::kQ8, Floats(kPanelOutputs * kInputs, weight), Floats(kInputs, input)),
                Floats(kPanelOutputs, 1 + weight * input * kInputs));
    }
  }
}

TEST_P(Kernels, AnInputThatIsNotFiniteReachesTheOutput) {
  for (const float poison : {NAN, INFINITY}) {
    Floats inputs = noise(kInputs);
    inputs[37] = poison;
    EXPECT_FALSE(std::isfinite(multiply(set, WeightFormat::kQ8, noise(kPanelOutputs * kInputs), inputs)[3]));
  }
}

TEST_P(Kernels, AnOutlierCostsOnlyItsOwnGroupsPrecision) {
  Floats weights(kPanelOutputs * kInputs), inputs = noise(kInputs);
  weights[100] = 1;
  inputs[0] = 1e6;
  EXPECT_NEAR(multiply(set, WeightFormat::kQ8, weights, inputs)[0], 1 + inputs[100], 0.02);
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Each, Kernels, testing::ValuesIn(kernels::supported_kernel_sets()), [](const auto& each) {
  std::string name = each.param.name;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace braid::test
