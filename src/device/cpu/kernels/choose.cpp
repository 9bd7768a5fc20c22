#include "device/cpu/kernels/choose.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>

#include "base/error.h"
#include "base/half.h"
#include "base/log.h"
#include "device/cpu/kernels/matmul/pack.h"

namespace braid::kernels {
namespace {

using Floats = std::vector<float>;

Floats noise(std::size_t count) {
  std::minstd_rand random(count);
  Floats values(count);
  std::ranges::generate(values, [&] { return static_cast<float>(random() % 2001) / 1000 - 1; });
  return values;
}

Floats try_products(const KernelSet& set) {
  constexpr int kRows = 7, kWidth = kSuperInputs;
  const Floats inputs = noise(kRows * kWidth), weights = noise(kWidth * kPanelOutputs);
  std::array<InputGroup, kRows * kSuperGroups> groups{};
  std::array<InputBlock, kRows> blocks{};
  set.matmul.quantize_groups(inputs.data(), groups.size(), groups.data());
  set.matmul.quantize_blocks(inputs.data(), groups.size(), blocks.data());
  std::array<WovenInputs, kRows> woven{};
  set.matmul.weave_if_useful(blocks.data(), kRows, woven.data());
  std::array<RowBlock, kPanelOutputs> rounded{};
  set.rounding.round(WeightFormat::kQ4K, weights.data(), rounded.data());

  Floats results;
  for (int number = 0; number < kWeightFormats; ++number) {
    const auto format = static_cast<WeightFormat>(number);
    std::vector<std::byte> panel(panel_bytes(format, kSuperGroups));
    std::array<RowBlock, 5> arbitrary{};
    for (std::size_t seed = 0; block_groups(format) > 0 && seed < arbitrary.size(); ++seed)
      arbitrary[seed] = arbitrary_block(format, 1, seed);
    for (int output = 0; output < kPanelOutputs; ++output) {
      if (block_groups(format) == 0) pack_floats(format, &weights[output * kWidth], kSuperGroups, output, panel.data());
      for (int index = 0; block_groups(format) > 0 && index < kSuperGroups / block_groups(format); ++index) {
        const RowBlock block =
            format == WeightFormat::kQ4K ? rounded[output] : arbitrary[(output + index) % arbitrary.size()];
        pack_block(format, block, index, kSuperGroups, output, panel.data());
      }
    }
    const std::array<std::pair<const void*, int>, 3> forms{
        {{inputs.data(), kWidth}, {groups.data(), kSuperGroups}, {blocks.data(), 1}}};
    const auto [input, stride] = forms[static_cast<int>(input_form(format))];
    for (const int rows : {1, kRows}) {
      results.resize(results.size() + rows * kPanelOutputs);
      set.matmul.multiply({format, panel.data(), kSuperGroups, input, stride, rows,
                           &results[results.size() - rows * kPanelOutputs], kPanelOutputs, false, woven.data()});
    }
  }
  return results;
}

Floats try_recurrence(const KernelSet& set) {
  constexpr int kTokens = 3, kSize = 72, kTaps = 4;
  const Floats given = noise(kTaps * kSize);
  Floats values = noise(kTokens * kSize), history((kTaps - 1) * kSize), state(kSize * kSize);
  set.conv.convolve({values.data(), kSize, kTokens, kSize, given.data(), kSize, kTaps, history.data()});
  set.delta.advance(
      {state.data(), kSize, kSize, kTokens, given.data(), &given[kSize], given.data(), &given[1], values.data()});
  std::ranges::fill(state, 0.0F);
  set.scan.advance({state.data(), kSize, kSize, kTokens, given.data(), &given[kSize], values.data(), kSize,
                    given.data(), &given[1], 1});
  return values;
}

Floats try_attention(const KernelSet& set) {
  constexpr int kSize = 72, kTokens = 11;
  const Floats given = noise((kTokens + 2) * kSize);
  Floats keys(kTileTokens * kSize), values(keys), scores(kSegmentTokens), results(2 * (kSize + 3));
  float* result = results.data();
  for (const CacheKernels& cache : {set.attention.float16, set.attention.float32}) {
    for (int token = 0; token < kTokens; ++token) {
      cache.store(&given[(token + 1) * kSize], &given[(token + 2) * kSize], kSize, token, keys.data(), values.data());
    }
    cache.attend({{keys.data()}, {values.data()}, kSize, 1, given.data(), &kTokens, scores.data(), result, 0});
    result += kSize + 2;
    *result++ = cache.score_group(keys.data(), given.data(), kTokens, kSize);
  }
  return results;
}

Floats try_codes(const KernelSet& set) {
  constexpr int kSize = 72, kTokens = 11, kRows = 17;
  const CodeKernels& codes = set.code_attention;
  Floats given = noise(kRows * kSize), keys(kTileTokens * kSize), values(keys), factors(kRows * factor_floats(kSize));
  Floats scores(kRows * kSegmentTokens), results(kRows * (kSize + 2)), room(code_room_floats(kSize));
  for (int row = 0; row < kRows; ++row) {
    codes.rotate(&given[row * kSize], kSize, 0.1F);
    codes.make_factors(&given[row * kSize], kSize, &factors[row * factor_floats(kSize)]);
    if (row >= kTokens) continue;
    codes.store(&given[row * kSize], kSize, row, CodeOrder::kKeys, keys.data());
    codes.store(&given[row], kSize, row, CodeOrder::kValues, values.data());
  }
  const std::vector<int> visible(kRows, kTokens);
  AttentionSegment segment{{keys.data()},  {values.data()}, kSize,          kRows,    factors.data(),
                           visible.data(), scores.data(),   results.data(), kSize + 2};
  segment.room = room.data();
  codes.attend(segment);
  Floats both = results;
  codes.make_values(keys.data(), kSize, values.data());
  codes.attend(segment);
  both.insert(both.end(), results.begin(), results.end());
  return both;
}

Floats try_rows(const KernelSet& set) {
  constexpr int kCount = 41;
  const Floats given = noise(2 * kCount);
  Floats values = given;
  set.rows.rotate(values.data(), given.data(), &given[kCount], kCount);
  for (const auto gate : set.rows.gates) gate(given.data(), values.data(), kCount, values.data());
  set.rows.blend(values.data(), 2, given.data(), 3, kCount);
  set.rows.scale(values.data(), set.rows.sum_of_squares(given.data(), kCount), given.data(), kCount, values.data());
  set.rows.centre(values.data(), kCount, values.data());
  values.push_back(set.rows.sum(given.data(), kCount));
  values.push_back(set.logits.exp_sum(given.data(), kCount, set.logits.finite_max(given.data(), kCount), 1, nullptr));
  return values;
}

Floats try_low_rank(const KernelSet& set) {
  constexpr int kRank = 5, kWidth = 2 * kLowRankStrip;
  const Floats wide = noise(kRank * kWidth);
  std::vector<Bfloat16> narrow(wide.size());
  std::ranges::transform(wide, narrow.begin(), [](float value) { return Bfloat16{float_to_bfloat16(value)}; });
  Floats values = noise(kWidth), lowered(kRank);
  const auto update = [&](const auto& halves, const auto& weights) {
    halves.lower(weights.data(), kRank, values.data(), kWidth, 0.5F, lowered.data());
    halves.raise(weights.data(), kRank, lowered.data(), kWidth, values.data());
  };
  update(set.low_rank.wide, wide);
  update(set.low_rank.narrow, narrow);
  return values;
}

// Null if all agree.
const char* first_disagreement(const KernelSet& set, const KernelSet& plain) {
  for (const auto& [name, trial] : {std::pair{"matrix", &try_products},
                                    {"recurrent", &try_recurrence},
                                    {"attention", &try_attention},
                                    {"int8 attention", &try_codes},
                                    {"row", &try_rows},
                                    {"adapter", &try_low_rank}}) {
    if (trial(set) != trial(plain)) return name;
  }
  return nullptr;
}

}  // namespace

KernelSet choose_kernel_set(std::string_view forced, std::span<const KernelSet> sets) {
  if (const char* variable = std::getenv("BRAID_KERNELS"); forced.empty() && variable != nullptr) forced = variable;
  std::string names;
  for (const KernelSet& set : sets) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", set.name);
    if (!forced.empty() && forced != set.name) continue;
    const char* const fault = first_disagreement(set, sets.back());
    if (fault == nullptr) return set;
    const std::string message =
        fmt::format("the {} set fails its self-check: its {} kernels give wrong results here", set.name, fault);
    if (!forced.empty()) throw Error(ErrorKind::kInvalidArgument, message);
    log(LogLevel::kWarning, "{}, so a slower set is used", message);
  }
  fail(ErrorKind::kInvalidArgument, "--kernels or BRAID_KERNELS is '{}', but this processor runs only: {}",
       printable(forced), names);
}

}  // namespace braid::kernels
