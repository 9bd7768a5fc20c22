// Rotations, against the Hadamard matrix itself.
#include <bit>

#include "device/bench.h"

namespace braid::test {
namespace {

Row times_hadamard(const Row& row, int block) {
  Row result(row.size());
  for (unsigned output = 0; output < row.size(); ++output) {
    for (unsigned index = 0, first = output / block * block; index < static_cast<unsigned>(block); ++index)
      result[output] += (std::popcount(output & index) % 2 == 0 ? 1 : -1) * row[first + index] / std::sqrt(block);
  }
  return result;
}

TEST_P(Operations, Rotating) {
  check([](Bench& bench) {
    for (const int block : {1, 2, 4, 64, 1024}) {
      const int width = 6 * block;
      Rotation rotation{.block = block};
      for (std::uint32_t word = 0; block > 1 && 32 * word < static_cast<std::uint32_t>(width); ++word)
        rotation.negated.push_back((word + 3) * 2654435761U);
      const Table given = bench.noise(2, width);
      const auto rotated = [&](const auto& source_of) {
        Table rows = each_value(given, [&](double, int row, int column) {
          const bool is_negated = block > 1 && (rotation.negated[column / 32] >> column % 32 & 1) != 0;
          return (is_negated ? -1 : 1) * given[row][source_of(column)];
        });
        for (Row& row : rows) row = times_hadamard(row, block);
        return rows;
      };
      const Rows rows = bench.upload(given), gathered = bench.poisoned(2, width);
      bench.device.rotate({block, rotation.negated, 2, block}, Turning::kForth, rows, gathered);
      bench.expect(gathered, rotated([&](int column) {
                     return std::array{0, 2, 4, 1, 3, 5}[column / block] * block + column % block;
                   }));
      bench.device.rotate(rotation, Turning::kForth, rows, rows);
      bench.expect(rows, rotated([](int column) { return column; }));
      bench.device.rotate(rotation, Turning::kBack, rows, rows);
      bench.expect(rows, given);
    }
  });
}

}  // namespace
}  // namespace braid::test
