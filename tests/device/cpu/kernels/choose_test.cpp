#include "device/cpu/kernels/choose.h"

#include "device/cpu/kernels/kernel_test.h"
#include "support/errors.h"

namespace braid::test {
namespace {

using namespace kernels;

TEST_P(Kernels, PassTheirSelfCheck) { EXPECT_STREQ(choose_kernel_set(set.name).name, set.name); }

TEST(ChooseKernelSet, ASetThatGivesWrongResultsIsPassedOverUnlessItIsForced) {
  unsetenv("BRAID_KERNELS");
  std::vector<KernelSet> sets(11, supported_kernel_sets().back());
  for (KernelSet& set : std::span(sets).first(10)) set.name = "broken";
  sets[0].matmul.multiply_codes = [](const PanelProduct& product) {
    if (product.format != WeightFormat::kQ5K) plain_matmul_kernels().multiply(product);
  };
  sets[1].delta.advance = [](const DeltaRun&) {};
  sets[2].attention.float16.attend = [](const AttentionSegment&) {};
  sets[3].rows.sum_of_squares = [](const float*, int) { return NAN; };
  sets[4].code_attention.rotate = [](float*, int, float) {};
  sets[5].code_attention.make_values = [](const void*, int, void*) {};
  sets[6].attention.float16.score_group = [](const void*, const float*, int, int) { return 0.0F; };
  sets[7].rows.sum = [](const float*, int) { return 0.0F; };
  sets[8].rows.centre = [](const float*, int, float*) {};
  sets[9].low_rank.narrow.raise = [](const Bfloat16*, int, const float*, int, float*) {};
  EXPECT_STREQ(choose_kernel_set("", sets).name, "portable");
  EXPECT_NE(error_of([&] { choose_kernel_set("broken", sets); }).find("self-check"), std::string::npos);
}

}  // namespace
}  // namespace braid::test
