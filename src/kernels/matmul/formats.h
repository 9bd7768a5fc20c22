// How weights lie in memory. The quantised formats hold exactly the numbers of the GGUF types of their names.
//
// A matrix is cut into panels of 32 outputs, one output to a vector lane, and padded with zeros to whole panels and
// whole groups of 32 inputs. A panel lies in memory in the order in which it is read.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/elements.h"

namespace braid::kernels {

inline constexpr int kPanelOutputs = 32;
inline constexpr int kGroupInputs = 32;
inline constexpr int kGroupSteps = kGroupInputs / 4;  // a lane takes four inputs at a time
inline constexpr int kSuperGroups = 8;
inline constexpr int kSuperInputs = kSuperGroups * kGroupInputs;

enum class WeightFormat : std::uint8_t {
  // A panel is [input][output].
  kFloat32,
  kFloat16,
  kBfloat16,
  // A panel is a run of Blocks.
  kQ8_0,
  kQ4_0,
  kIq4Nl,
  kIq4Xs,
  kQ4K,
  kQ5K,
  kQ6K,
  kQ4KFine,  // Q4_K with a scale and a minimum for every 16 inputs, which holds Q2_K and Q3_K
};
inline constexpr int kWeightFormats = 11;

// The values of IQ4's codes, plus 128.
alignas(16) inline constexpr std::uint8_t kIq4Values[16] = {1,   24,  45,  63,  79,  93,  106, 118,
                                                            129, 141, 153, 166, 181, 197, 217, 241};

struct BlockShape {
  int bits;
  int groups;      // 1 or kSuperGroups
  int sub_inputs;  // how many share a scale and a minimum, or 0 if there are none
  int zero;
  bool has_mins = false;
  bool uses_table = false;
};

// Some groups of inputs of one panel: weight = unit * scale * (value - zero) - min_unit * min, where the value is the
// code or its entry in the table. A panel's last block ends after the groups that it needs.
template <BlockShape kShape>
struct Block {
  static constexpr int kBits = kShape.bits, kGroups = kShape.groups, kSubInputs = kShape.sub_inputs,
                       kZero = kShape.zero;
  static constexpr bool kHasMins = kShape.has_mins, kUsesTable = kShape.uses_table;
  static constexpr int kSubs = kSubInputs == 0 ? 0 : kSuperInputs / kSubInputs;
  // Whether it multiplies InputBlocks, and not InputGroups.
  static constexpr bool kReadsBlocks = kSubs > 0 && !kUsesTable;
  static constexpr int kCopies = kHasMins ? 2 : 1;
  static constexpr std::size_t kGroupBytes = kBits * kPanelOutputs * 4;

  [[gnu::always_inline]] static constexpr std::size_t bytes_for(int groups) {
    return (groups + kGroups - 1) / kGroups * sizeof(Block::header) + groups * kGroupBytes;
  }

  [[gnu::always_inline]] const Half* units() const { return reinterpret_cast<const Half*>(header); }
  [[gnu::always_inline]] const Half* min_units() const { return units() + kPanelOutputs; }
  [[gnu::always_inline]] const std::int8_t* scales(int sub) const {
    return header + (2 * kCopies + sub) * kPanelOutputs;
  }
  [[gnu::always_inline]] const std::int8_t* mins(int sub) const { return scales(kSubs + sub); }

  std::int8_t header[kCopies * (2 + kSubs) * kPanelOutputs];
  // With 8 bits, plane s holds step s. Else its low four bits are a half of plane s / 2, and the further planes hold
  // the high bits of all steps, from their lowest bits up.
  std::uint8_t planes[kGroups][kBits][kPanelOutputs][4];
};

using Q8Block = Block<BlockShape{8, 1, 0, 128}>;

template <class Type>
struct Stored {
  using Element = Type;
  static constexpr bool kIsFloat = sizeof(Type) <= sizeof(float);
};

// Calls body(Stored<the format's element or block>).
template <class Body>
constexpr auto with_format(WeightFormat format, const Body& body) {
  switch (format) {
    case WeightFormat::kFloat32:
      return body(Stored<float>{});
    case WeightFormat::kFloat16:
      return body(Stored<Half>{});
    case WeightFormat::kBfloat16:
      return body(Stored<Bfloat16>{});
    case WeightFormat::kQ8_0:
      return body(Stored<Q8Block>{});
    case WeightFormat::kQ4_0:
      return body(Stored<Block<BlockShape{4, 1, 0, 8}>>{});
    case WeightFormat::kIq4Nl:
      return body(Stored<Block<BlockShape{4, 1, 0, 128, false, true}>>{});
    case WeightFormat::kIq4Xs:
      return body(Stored<Block<BlockShape{4, kSuperGroups, 32, 128, false, true}>>{});
    case WeightFormat::kQ4K:
      return body(Stored<Block<BlockShape{4, kSuperGroups, 32, 0, true}>>{});
    case WeightFormat::kQ5K:
      return body(Stored<Block<BlockShape{5, kSuperGroups, 32, 0, true}>>{});
    case WeightFormat::kQ6K:
      return body(Stored<Block<BlockShape{6, kSuperGroups, 16, 32}>>{});
    default:
      return body(Stored<Block<BlockShape{4, kSuperGroups, 16, 0, true}>>{});
  }
}

// One output's share of one block, with a byte for each number.
struct RowBlock {
  Half unit;
  Half min_unit;
  std::int8_t scales[16];
  std::int8_t mins[16];
  std::uint8_t codes[kSuperInputs];
};

}  // namespace braid::kernels
