#include "device/cpu/kernels/matmul/pack.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "device/cpu/kernels/plain_math.h"

namespace braid::kernels {
namespace {

// One output's numbers in a block. `Byte` is const for reading.
template <class Byte>
struct Column {
  Byte* block;
  int output;

  template <class Number>
  Number get(int at) const {
    Number number;
    std::memcpy(&number, block + at + output * sizeof number, sizeof number);
    return number;
  }
  template <class Number>
  void put(int at, Number number) const {
    std::memcpy(block + at + output * sizeof number, &number, sizeof number);
  }

  // Bits [first_bit, first_bit + kBits) of kCount times four bytes, as fields of the planes from `at` on.
  template <int kBits, int kCount>
  void put_fields(int at, const std::uint8_t* bytes, int first_bit) const {
    for (int plane = 0; plane < kCount * kBits / 8; ++plane) {
      std::uint32_t word = 0;
      for (int bit = 0; bit < 8; bit += kBits, bytes += 4) {
        std::uint32_t four = 0;
        std::memcpy(&four, bytes, sizeof four);
        word |= (four >> first_bit & 0x01010101U * ((1U << kBits) - 1)) << bit;
      }
      put(at + plane * kPlaneBytes, word);
    }
  }
  // The reverse. It replaces the bytes if `first_bit` is 0, and else adds to them.
  template <int kBits, int kCount>
  void get_fields(int at, std::uint8_t* bytes, int first_bit) const {
    for (int index = 0; index < kCount; ++index, bytes += 4) {
      std::uint32_t four = 0;
      if (first_bit > 0) std::memcpy(&four, bytes, sizeof four);
      const auto word = get<std::uint32_t>(at + index * kBits / 8 * kPlaneBytes);
      four |= (word >> index * kBits % 8 & 0x01010101U * ((1U << kBits) - 1)) << first_bit;
      std::memcpy(bytes, &four, sizeof four);
    }
  }
};
using Writer = Column<std::byte>;
using Reader = Column<const std::byte>;

// In a group's word of signs.
constexpr int sign_bit(int input) { return input % 4 * 8 + input / 4 % 2 * 4 + 3 - input / 8; }

// Where the signs of a group's last 8 inputs go. Each byte before has its own one bit higher.
constexpr auto kSpreadSigns = [] {
  std::array<std::uint32_t, 256> spread{};
  for (unsigned signs = 0; signs < spread.size(); ++signs) {
    for (int i = 0; i < 8; ++i) spread[signs] |= (signs >> i & 1) << sign_bit(24 + i);
  }
  return spread;
}();

template <class Block>
void write_scales(const RowBlock& row, Writer column) {
  if (Block::kScales == Scales::kFloat8) {
    column.put(0, row.float_unit);
  } else if (Block::kScales != Scales::kPowerOfTwo) {
    column.put(0, row.unit);
  }
  if (Block::kHasMins) column.put(Block::kMinUnitsAt, row.min_unit);
  const auto both = [](int low, int high) { return static_cast<std::int8_t>(low | high << 4); };
  for (int line = 0; line < (Block::kMinsAt - Block::kScalesAt) / kLineBytes; ++line) {
    const int at = Block::kScalesAt + line * kLineBytes;
    if constexpr (Block::kScales == Scales::kOdd) {
      column.put(at, both(row.scales[2 * line], row.scales[2 * line + 1]));
    } else if constexpr (Block::kScales == Scales::kNibbles) {
      column.put(at, both(row.scales[line], row.mins[line]));
    } else {
      column.put(at, row.scales[line]);
      if (Block::kHasMins) column.put(Block::kMinsAt + line * kLineBytes, row.mins[line]);
    }
  }
}

template <class Block>
void read_scales(Reader column, RowBlock& row) {
  if (Block::kScales == Scales::kFloat8) {
    row.float_unit = column.get<float>(0);
  } else if (Block::kScales != Scales::kPowerOfTwo) {
    row.unit = column.get<Half>(0);
  }
  if (Block::kHasMins) row.min_unit = column.get<Half>(Block::kMinUnitsAt);
  const auto line = [&](int index) { return column.get<std::int8_t>(Block::kScalesAt + index * kLineBytes); };
  const auto nibble = [&](int index, int half) { return static_cast<std::int8_t>(line(index) >> 4 * half & 15); };
  for (int sub = 0; sub < Block::kSubs; ++sub) {
    const bool has_nibbles = Block::kScales == Scales::kNibbles;
    row.scales[sub] = Block::kScales == Scales::kOdd ? nibble(sub / 2, sub % 2)
                      : has_nibbles                  ? nibble(sub, 0)
                                                     : line(sub);
    if (Block::kHasMins) row.mins[sub] = has_nibbles ? nibble(sub, 1) : line(Block::kSubs + sub);
  }
}

template <class Block>
void write_points(const RowBlock& row, int groups, Writer column) {
  constexpr int kGroupPoints = 4 * Block::kIndexPlanes, kPoints = kSuperGroups * kGroupPoints;
  std::uint8_t low[kPoints], high[kPoints];
  for (int i = 0; i < kPoints; ++i) {
    low[i] = static_cast<std::uint8_t>(row.points[i]);
    high[i] = static_cast<std::uint8_t>(row.points[i] >> 8);
  }
  if constexpr (Block::kHighIndexBits > 0)
    column.put_fields<Block::kHighIndexBits, kPoints / 4>(Block::kHeaderPlanesAt, high, 0);
  for (int group = 0; group < groups; ++group) {
    column.put_fields<8, Block::kIndexPlanes>(Block::plane_at(group, 0), low + group * kGroupPoints, 0);
    std::uint32_t signs = 0;
    for (int i = 0; i < 4; ++i) signs = signs << 1 | kSpreadSigns[row.signs[4 * group + i]];
    if (Block::kHasSigns) column.put(Block::plane_at(group, Block::kIndexPlanes), signs);
  }
}

template <class Block>
void read_points(Reader column, int groups, RowBlock& row) {
  constexpr int kGroupPoints = 4 * Block::kIndexPlanes, kPoints = kSuperGroups * kGroupPoints;
  std::uint8_t low[kGroupPoints], high[kPoints] = {};
  if constexpr (Block::kHighIndexBits > 0)
    column.get_fields<Block::kHighIndexBits, kPoints / 4>(Block::kHeaderPlanesAt, high, 0);
  std::memset(row.signs, 0, sizeof row.signs);
  for (int group = 0; group < groups; ++group) {
    column.get_fields<8, Block::kIndexPlanes>(Block::plane_at(group, 0), low, 0);
    for (int i = 0, index = group * kGroupPoints; i < kGroupPoints; ++i, ++index)
      row.points[index] = static_cast<std::uint16_t>(low[i] | high[index] << 8);
    const auto signs = Block::kHasSigns ? column.get<std::uint32_t>(Block::plane_at(group, Block::kIndexPlanes)) : 0;
    for (int i = 0; i < kGroupInputs; ++i) row.signs[4 * group + i / 8] |= (signs >> sign_bit(i) & 1) << i % 8;
  }
}

// A fraction is rounded up, so that its digits come out again.
template <class Block>
void write_base_3(const RowBlock& row, Writer column) {
  for (int plane = 0; plane < Block::kHeaderPlanes; ++plane) {
    std::array<std::uint8_t, 4> fractions{};
    for (int i = 0; i < 4; ++i) {
      int number = 0;
      for (int input = 20 * plane + i; input < 20 * (plane + 1); input += 4)
        number = 3 * number + (input < kSuperInputs ? row.codes[input] : 0);
      fractions[i] = static_cast<std::uint8_t>((number * 256 + 242) / 243);
    }
    column.put(Block::header_plane_at(plane), fractions);
  }
}

template <class Block>
void read_base_3(Reader column, RowBlock& row) {
  std::array<std::uint8_t, 4> fractions{};
  for (int input = 0; input < kSuperInputs; ++input) {
    if (input % 20 == 0) fractions = column.get<decltype(fractions)>(Block::header_plane_at(input / 20));
    const int tripled = 3 * fractions[input % 4];
    row.codes[input] = static_cast<std::uint8_t>(tripled >> 8);
    fractions[input % 4] = static_cast<std::uint8_t>(tripled);
  }
}

template <class Block>
void write_block(const RowBlock& row, int groups, Writer column) {
  write_scales<Block>(row, column);
  if constexpr (Block::kHasGrid) {
    write_points<Block>(row, groups, column);
  } else if constexpr (Block::kIsBase3) {
    write_base_3<Block>(row, column);
  } else {
    for (int group = 0; group < groups; ++group) {
      const std::uint8_t* const codes = row.codes + group * kGroupInputs;
      column.put_fields<Block::kLowBits, kGroupSteps>(Block::plane_at(group, 0), codes, 0);
      if constexpr (Block::kHighBits > 0)
        column.put_fields<Block::kHighBits, kGroupSteps>(Block::plane_at(group, Block::kLowBits), codes,
                                                         Block::kLowBits);
    }
  }
}

template <class Block>
void read_block(Reader column, int groups, RowBlock& row) {
  read_scales<Block>(column, row);
  if constexpr (Block::kHasGrid) {
    read_points<Block>(column, groups, row);
  } else if constexpr (Block::kIsBase3) {
    read_base_3<Block>(column, row);
  } else {
    for (int group = 0; group < groups; ++group) {
      std::uint8_t* const codes = row.codes + group * kGroupInputs;
      column.get_fields<Block::kLowBits, kGroupSteps>(Block::plane_at(group, 0), codes, 0);
      if constexpr (Block::kHighBits > 0)
        column.get_fields<Block::kHighBits, kGroupSteps>(Block::plane_at(group, Block::kLowBits), codes,
                                                         Block::kLowBits);
    }
  }
}

struct Codec {
  int block_bytes;
  void (*write)(const RowBlock& row, int groups, Writer column);
  void (*read)(Reader column, int groups, RowBlock& row);
};

// Of a quantised format.
Codec codec_of(WeightFormat format) {
  return with_format(format, []<class Element>(Stored<Element> stored) {
    if constexpr (stored.kIsFloat)
      return Codec{};
    else
      return Codec{Element::kBlockBytes, write_block<Element>, read_block<Element>};
  });
}

// Of the panel's `groups`, those that this block has.
int groups_in_block(WeightFormat format, int index, int groups) {
  return std::min(block_groups(format), groups - index * block_groups(format));
}

void narrow(float value, float& to) { to = value; }
void narrow(float value, Half& to) { to = static_cast<Half>(float_to_half(value)); }
void narrow(float value, Bfloat16& to) { to = static_cast<Bfloat16>(float_to_bfloat16(value)); }

}  // namespace

InputForm input_form(WeightFormat format) {
  if (code_bits(format) == 0) return InputForm::kFloats;
  return reads_blocks(link_of(shape_of(format))) ? InputForm::kBlocks : InputForm::kGroups;
}

std::size_t panel_bytes(WeightFormat format, int groups) {
  return with_format(format, [&]<class Element>(Stored<Element> stored) -> std::size_t {
    if constexpr (stored.kIsFloat)
      return sizeof(Element) * groups * kGroupInputs * kPanelOutputs;
    else
      return Element::bytes_for(groups);
  });
}

void pack_floats(WeightFormat format, const float* row, int groups, int output, void* panel) {
  with_format(format, [&]<class Element>(Stored<Element> stored) {
    if constexpr (stored.kIsFloat) {
      for (int i = 0; i < groups * kGroupInputs; ++i)
        narrow(row[i], static_cast<Element*>(panel)[i * kPanelOutputs + output]);
    }
  });
}

void pack_block(WeightFormat format, const RowBlock& row, int index, int groups, int output, void* panel) {
  const Codec codec = codec_of(format);
  codec.write(row, groups_in_block(format, index, groups),
              {static_cast<std::byte*>(panel) + index * codec.block_bytes, output});
}

// A block at a time, which stays in the first-level cache until all its rows are there.
void pack_stored(const TensorType& type, const std::byte* stored, int rows, int inputs, const float* row_factors,
                 void* panel) {
  const WeightFormat format = *type.format;
  const Codec codec = codec_of(format);
  const int all_groups = inputs / kGroupInputs;
  const std::uint64_t row_bytes = type.bytes_of(inputs),
                      step_bytes = type.bytes_of(block_groups(format) * kGroupInputs);
  if (rows < kPanelOutputs) std::memset(panel, 0, panel_bytes(format, all_groups));
  RowBlock row{};
  auto* block = static_cast<std::byte*>(panel);
  for (int index = 0; index * block_groups(format) < all_groups; ++index, block += codec.block_bytes) {
    const int groups = groups_in_block(format, index, all_groups);
    if (groups < block_groups(format)) row = {};
    const auto* from = reinterpret_cast<const std::uint8_t*>(stored) + index * step_bytes;
    for (int output = 0; output < rows; ++output, from += row_bytes) {
      type.decode_block(from, groups, row);
      if (row_factors != nullptr) row.float_unit = row_factors[output];
      codec.write(row, groups, {block, output});
    }
  }
}

void unpack_block(WeightFormat format, const void* panel, int index, int groups, int output, RowBlock& row) {
  const Codec codec = codec_of(format);
  codec.read({static_cast<const std::byte*>(panel) + index * codec.block_bytes, output},
             groups_in_block(format, index, groups), row);
}

void unpack_row(WeightFormat format, const void* panel, int groups, int output, float* row) {
  with_format(format, [&]<class Element>(Stored<Element> stored) {
    if constexpr (stored.kIsFloat) {
      for (int i = 0; i < groups * kGroupInputs; ++i)
        row[i] = plain::widen(static_cast<const Element*>(panel)[i * kPanelOutputs + output]);
    }
  });
  RowBlock block;
  for (int index = 0; code_bits(format) > 0 && index * block_groups(format) < groups; ++index) {
    unpack_block(format, panel, index, groups, output, block);
    widen_block(format, block, groups_in_block(format, index, groups),
                row + index * block_groups(format) * kGroupInputs);
  }
}

}  // namespace braid::kernels
