// The formats that are not common. Those with one kind of link share their kernels, and only the reading of a group's
// numbers depends on the format. A body for each would triple the time that the kernels take to compile.
#pragma once

#include "checkpoint/grids.h"
#include "device/cpu/kernels/matmul/unpacker.h"
#include "device/cuda/kernels/common.h"

namespace braid::cuda {

using kernels::Link;

// It comes with the kernels, so load() has no part in reading it.
static BRAID_CARD const GridPoints kCardPoints = grids::all_points();

constexpr std::uint32_t table_word(const CodeTable& table, int index) {
  std::uint32_t word = 0;
  for (int byte = 3; byte >= 0; --byte) word = word << 8 | table.values[4 * index + byte];
  return word;
}

template <class Block>
struct TableOf {
  static constexpr std::uint32_t kWord0 = table_word(Block::kShape.table, 0),
                                 kWord1 = table_word(Block::kShape.table, 1),
                                 kWord2 = table_word(Block::kShape.table, 2),
                                 kWord3 = table_word(Block::kShape.table, 3);

  // Each byte is a code.
  static BRAID_INLINE std::uint32_t look_up(std::uint32_t codes) {
    const std::uint32_t nibbles = pick_bytes(codes | codes >> 4, 0, 0x0020), within = nibbles & 0x7777;
    return pick_bytes(pick_bytes(kWord0, kWord1, within), pick_bytes(kWord2, kWord3, within),
                      0x3210 | (nibbles & 0x8888) >> 1);
  }
};

// What an Unpacker needs, for one of a thread's kOutputs. Their loads merge, since each asks for all of them.
template <int kOutputs, bool kIsShared>
struct ThreadLanes {
  using Words = std::uint32_t;
  using Floats = float;

  const std::byte* block;
  int share;  // which of the panel's runs of outputs is the thread's
  int output;

  template <class Item>
  BRAID_INLINE Item item(int at) const {
    const auto* const place = as<Pack<Item, kOutputs>>(block + at) + share;
    const Pack<Item, kOutputs> all = kIsShared ? *place : load(place);
    return all.at[output];
  }
  BRAID_INLINE Words words(int at) const { return item<Words>(at); }
  BRAID_INLINE Words bytes(int at) const { return static_cast<Words>(int{item<std::int8_t>(at)}); }
  BRAID_INLINE float halves(int at) const { return widen(item<Half>(at)); }
  BRAID_INLINE float floats(int at) const { return item<float>(at); }

  static BRAID_INLINE float to_floats(Words value) { return static_cast<float>(static_cast<int>(value)); }
  static BRAID_INLINE float as_floats(Words bits) { return float_of(bits); }
  static BRAID_INLINE float min(float a, float b) { return least(a, b); }
  template <class Block>
  static BRAID_INLINE Words look_up(Words codes) {
    return TableOf<Block>::look_up(codes);
  }
  template <int kCount>
  static BRAID_INLINE void set_aside(const Words (& /*indices*/)[kCount]) {}
  static BRAID_INLINE void points(int first, Words indices, Words (&found)[2]) {
    found[0] = kCardPoints.at[first + (indices & 0xffffU)];
    found[1] = kCardPoints.at[first + (indices >> 16)];
  }
};

template <class Type>
struct Tag {
  using Format = Type;
};

template <Link kOwnLink>
struct Expanded {
  static constexpr bool kIsFloat = false, kIsExpanded = true, kReadsBlocks = kernels::reads_blocks(kOwnLink);
  static constexpr Link kLink = kOwnLink;

  // Calls body(Tag<kernels::Block>).
  template <int kIndex = kCommonFormats, class Body>
  static BRAID_INLINE void with_block(int format, const Body& body) {
    if constexpr (kIndex < kWeightFormats) {
      using Block = kernels::Block<static_cast<WeightFormat>(kIndex)>;
      if constexpr (Block::kLink == kLink) {
        if (format == kIndex) return body(Tag<Block>{});
      }
      with_block<kIndex + 1>(format, body);
    }
  }

  // Of so many groups, from the start of a block.
  static BRAID_INLINE int bytes_of(int format, int groups) {
    int bytes = 0;
    with_block(format, [&](auto tag) { bytes = decltype(tag)::Format::bytes_for(groups); });
    return bytes;
  }

  // Calls body(unpacker, the group's index in its block, output, Tag<kernels::Block>) for each of a thread's outputs.
  template <int kOutputs, bool kIsShared, class Body>
  static BRAID_INLINE void read(int format, const std::byte* blocks, int group, int share, const Body& body) {
    with_block(format, [&](auto tag) {
      using Block = typename decltype(tag)::Format;
      const std::byte* const block = blocks + group / Block::kGroups * Block::kBlockBytes;
      BRAID_UNROLL
      for (int output = 0; output < kOutputs; ++output) {
        body(kernels::Unpacker<ThreadLanes<kOutputs, kIsShared>, Block>{{block, share, output}}, group % Block::kGroups,
             output, tag);
      }
    });
  }
};

// For the formats of Expanded<kLink>, a bit each.
template <Link kLink>
inline constexpr std::uint32_t kExpandedFormats = [] {
  std::uint32_t formats = 0;
  for (int index = kCommonFormats; index < kWeightFormats; ++index)
    formats |= (kernels::link_of(kBlockShapes[index]) == kLink ? 1U : 0U) << index;
  return formats;
}();
static_assert(kWeightFormats <= 32);

// The numbers of one output that make a link out of a group's dots, with any Link but kBlock.
template <Link kLink>
struct GroupFactors {
  float unit = 1, first = 0, second = 0;
  int zero = 0;

  template <class Lanes, class Block>
  static BRAID_INLINE GroupFactors of(const kernels::Unpacker<Lanes, Block>& numbers, int group) {
    if constexpr (kLink == Link::kGroupWithMin) {
      return {1, numbers.lowering(), numbers.unit()};
    } else if constexpr (kLink == Link::kHalves) {
      return {numbers.unit(), numbers.scale(2 * group), numbers.scale(2 * group + 1), Block::kZero};
    } else {
      return {numbers.group_unit(group), 0, 0, Block::kZero};
    }
  }

  // From the sums of value * code of the two halves, and the sums of their codes. Only kHalves needs the first two
  // apart.
  BRAID_INLINE float term(int first_dot, int second_dot, std::uint32_t input_sums) const {
    const int first_codes = static_cast<std::int16_t>(input_sums), second_codes = static_cast<int>(input_sums) >> 16;
    const int codes = first_codes + second_codes;
    if (kLink == Link::kHalves) {
      return fused(exact_float(second_dot - zero * second_codes), second,
                   exact_float(first_dot - zero * first_codes) * first);
    }
    if (kLink == Link::kGroupWithMin)
      return fused(exact_float(first_dot + second_dot), second, exact_float(codes) * first);
    return exact_float(first_dot + second_dot - zero * codes);
  }

 private:
  // Quicker than a conversion.
  static BRAID_INLINE float exact_float(int small) {
    return float_of(static_cast<std::uint32_t>(small + kWholeBits)) - kWhole;
  }
};

// For Link::kBlock: adds an output's byte to the entries of each half of a group, which start as zeros.
template <class Block, class EntryOf>
BRAID_INLINE void add_entries(int group, int output, std::uint32_t (&entries)[2], const EntryOf& entry_of) {
  BRAID_UNROLL
  for (int half = 0; half < 2; ++half)
    entries[half] |= (entry_of(Block::kSubInputs == 16 ? 2 * group + half : group) & 0xffU) << 8 * output;
}

}  // namespace braid::cuda
