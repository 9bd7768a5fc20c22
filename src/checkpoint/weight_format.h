// The formats that a matrix can have once it is loaded. The quantised ones hold exactly the numbers of the GGUF types
// of their names. How they lie in memory is each device's own affair.
#pragma once

#include <cstdint>
#include <string_view>

namespace braid {

enum class Half : std::uint16_t {};
enum class Bfloat16 : std::uint16_t {};

inline constexpr int kGroupInputs = 32;
inline constexpr int kSuperGroups = 8;
inline constexpr int kSuperInputs = kSuperGroups * kGroupInputs;

enum class WeightFormat : std::uint8_t {
  kFloat32,
  kFloat16,
  kBfloat16,
  kQ8_0,
  kQ4_0,
  kIq4Nl,
  kIq4Xs,
  kQ4K,
  kQ5K,
  kQ6K,
  kQ2K,
  kQ3K,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kMxfp4,
  kNvfp4,
  kQ1_0,
  kQ2_0,
  kTq1_0,
  kTq2_0,
  kIq1S,
  kIq1M,
  kIq2Xxs,
  kIq2Xs,
  kIq2S,
  kIq3Xxs,
  kIq3S,
};
inline constexpr int kWeightFormats = 28;
// The first so many get kernels of their own. The others share theirs, which keeps the program small.
inline constexpr int kCommonFormats = 10;

// What codes stand for, plus `zero`, so that none is negative. With 0 bits, each stands for itself.
struct CodeTable {
  int bits = 0;
  int zero = 0;
  std::uint8_t values[16] = {};
};

inline constexpr CodeTable kIq4Table{8, 128, {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241}};
// Twice the values of E2M1.
inline constexpr CodeTable kFp4Table{5, 16, {16, 17, 18, 19, 20, 22, 24, 28, 16, 15, 14, 13, 12, 10, 8, 4}};
// Eight times -1, 0 or 1, plus or minus 1.
inline constexpr CodeTable kIq1Table{5, 9, {2, 10, 18, 0, 0, 0, 0, 0, 0, 8, 16}};
inline constexpr CodeTable kIq2Table{7, 43, {51, 68, 86, 0, 0, 0, 0, 0, 35, 18, 0}};
inline constexpr CodeTable kIq3XxsTable{6, 31, {33, 37, 41, 45, 49, 53, 57, 62, 29, 25, 21, 17, 13, 9, 5, 0}};
inline constexpr CodeTable kIq3STable{5, 15, {16, 18, 20, 22, 24, 26, 28, 30, 14, 12, 10, 8, 6, 4, 2, 0}};

// What the stored number n of a sub-block stands for.
enum class Scales {
  kSigned,      // n, in a byte
  kNibbles,     // n, in 4 bits, and so is the minimum
  kOdd,         // 2 n + 1, where n has 4 bits
  kPowerOfTwo,  // the float whose exponent's bits are n. There is no unit.
  kFloat8,      // half of the E4M3 number n. The unit is a float.
};

// Some formats store no codes. Each run of 4 or 8 weights names a point of a grid, which has the low three bits of
// their codes. A bit for each weight is the fourth, unless the points have that too.
struct Grid {
  int first_point = 0;  // in kGridPoints
  int index_bits = 0;   // 0 for none
  int point_inputs = 8;
  bool has_signs = true;

  constexpr int end_point() const { return first_point + (1 << index_bits); }
};

inline constexpr Grid kIq1Grid{0, 12, 8, false};
inline constexpr Grid kIq2XxsGrid{kIq1Grid.end_point(), 8};
inline constexpr Grid kIq2XsGrid{kIq2XxsGrid.end_point(), 9};
inline constexpr Grid kIq2SGrid{kIq2XsGrid.end_point(), 10};
inline constexpr Grid kIq3XxsGrid{kIq2SGrid.end_point(), 8, 4};
inline constexpr Grid kIq3SGrid{kIq3XxsGrid.end_point(), 9, 4};

// A point has its first four codes in the low halves of its bytes, and any others in the high halves.
struct GridPoints {
  std::uint32_t at[kIq3SGrid.end_point()];
};
extern const GridPoints kGridPoints;

// weight = unit * unit_factor * scale * (value - zero) - min_unit * min, where the value is the code's in the table.
// Without sub-blocks, the scale and the minimum are 1.
struct BlockShape {
  std::string_view name;
  int bits = 0;        // of a code, or about what a grid spends on one; 0 for floats
  int groups = 0;      // that share a unit: 1, 2, 4 or kSuperGroups
  int sub_inputs = 0;  // how many share a scale and a minimum, or 0 if there are none
  CodeTable table;
  bool has_mins = false;
  Scales scales = Scales::kSigned;
  Grid grid;
  float unit_factor = 1;
  bool is_base_3 = false;  // no code is 3, so five share a byte

  constexpr int subs() const { return sub_inputs == 0 ? 0 : groups * kGroupInputs / sub_inputs; }
};

// By format.
inline constexpr BlockShape kBlockShapes[kWeightFormats] = {
    {"F32"},
    {"F16"},
    {"BF16"},
    {"Q8_0", 8, 1, 0, {.zero = 128}},
    {"Q4_0", 4, 1, 0, {.zero = 8}},
    {"IQ4_NL", 4, 1, 0, kIq4Table},
    {"IQ4_XS", 4, 8, 32, kIq4Table},
    {"Q4_K", 4, 8, 32, {}, true},
    {"Q5_K", 5, 8, 32, {}, true},
    {"Q6_K", 6, 8, 16, {.zero = 32}},
    {"Q2_K", 2, 8, 16, {}, true, Scales::kNibbles},
    {"Q3_K", 3, 8, 16, {.zero = 4}},
    {"Q4_1", 4, 1, 0, {}, true},
    {"Q5_0", 5, 1, 0, {.zero = 16}},
    {"Q5_1", 5, 1, 0, {}, true},
    {"MXFP4", 4, 2, 32, kFp4Table, false, Scales::kPowerOfTwo},
    {"NVFP4", 4, 8, 16, kFp4Table, false, Scales::kFloat8},
    {"Q1_0", 1, 4, 0, {2, 1, {0, 2}}},
    {"Q2_0", 2, 2, 0, {.zero = 1}},
    {.name = "TQ1_0", .bits = 2, .groups = 8, .table = {.zero = 1}, .is_base_3 = true},
    {"TQ2_0", 2, 8, 0, {.zero = 1}},
    {"IQ1_S", 1, 8, 32, kIq1Table, false, Scales::kOdd, kIq1Grid, 0.125F},
    {"IQ1_M", 1, 8, 16, kIq1Table, false, Scales::kOdd, kIq1Grid, 0.125F},
    {"IQ2_XXS", 2, 8, 32, kIq2Table, false, Scales::kOdd, kIq2XxsGrid, 0.125F},
    {"IQ2_XS", 2, 8, 16, kIq2Table, false, Scales::kOdd, kIq2XsGrid, 0.125F},
    {"IQ2_S", 2, 8, 16, kIq2Table, false, Scales::kOdd, kIq2SGrid, 0.125F},
    {"IQ3_XXS", 3, 8, 32, kIq3XxsTable, false, Scales::kOdd, kIq3XxsGrid, 0.5F},
    {"IQ3_S", 3, 8, 32, kIq3STable, false, Scales::kOdd, kIq3SGrid},
};

constexpr const BlockShape& shape_of(WeightFormat format) { return kBlockShapes[static_cast<int>(format)]; }
// Both are 0 for a float format.
constexpr int code_bits(WeightFormat format) { return shape_of(format).bits; }
constexpr int block_groups(WeightFormat format) { return shape_of(format).groups; }
constexpr bool is_common(WeightFormat format) { return static_cast<int>(format) < kCommonFormats; }
constexpr std::string_view to_string(WeightFormat format) { return shape_of(format).name; }

// One output's share of one block, with a place of its own for each stored number.
struct RowBlock {
  Half unit;
  Half min_unit;
  std::int8_t scales[16];
  std::int8_t mins[16];
  std::uint8_t codes[kSuperInputs];
  // With a grid, these two take the place of the codes. A byte has the signs of 8 weights, from its lowest bit up.
  std::uint16_t points[kSuperInputs / 4];
  std::uint8_t signs[kSuperInputs / 8];
  float float_unit;  // takes the place of `unit`, with Scales::kFloat8
};

// The terms of the formula above. The first includes the unit's factor.
float unit_of(const BlockShape& shape, const RowBlock& row);
float scale_of(const BlockShape& shape, const RowBlock& row, int sub);
// Of the block's first `groups` groups, as are the weights.
void values_of(const BlockShape& shape, const RowBlock& row, int groups, std::uint8_t* values);
void widen_block(WeightFormat format, const RowBlock& row, int groups, float* weights);

// For checks of kernels: a block whose numbers take their whole ranges, and whose weights are within about `size`.
RowBlock arbitrary_block(WeightFormat format, float size, std::uint64_t seed);

}  // namespace braid
