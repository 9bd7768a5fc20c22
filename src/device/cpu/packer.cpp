#include "device/cpu/packer.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "device/arithmetic.h"
#include "device/cpu/kernels/matmul/pack.h"

namespace braid::cpu {
namespace {

using kernels::kPanelOutputs;

// Large enough for a disk's full speed, and small enough that several threads share one expert.
constexpr std::uint64_t kPackedRunBytes = 640 * kKiB;
// The system caches a file in pieces of up to this size, and drops none that a hint covers only in part.
constexpr std::uint64_t kLargestCachedBytes = 2 * kMiB;

std::uint64_t file_offset(const StoredEntry::Part& part, int panel) {
  const std::uint64_t row = std::min(panel * kPanelOutputs, part.matrix.outputs);
  return part.tensor.offset + part.tensor.type->bytes_of(row * part.matrix.inputs);
}

void advise(const StoredEntry::Part& part, std::uint64_t first, std::uint64_t end, int advice) {
  if (part.tensor.lies_whole())
    posix_fadvise(part.tensor.file->descriptor(), static_cast<off_t>(first), static_cast<off_t>(end - first), advice);
}

}  // namespace

StoredEntry::StoredEntry(std::span<Matrix* const> entry, const Checkpoint& checkpoint)
    : turns_(panels_of(*entry.front())) {
  parts_.reserve(entry.size());
  for (const Matrix* matrix : entry) {
    parts_.push_back({*matrix, *checkpoint.find(matrix->name), turn_bytes_});
    turn_bytes_ += kernels::panel_bytes(matrix->format, groups_of(*matrix));
  }
  run_turns_ = divide_up(turns_, static_cast<int>(divide_up(size_bytes(), kPackedRunBytes)));
}

void StoredEntry::announce(int run) const {
  for (const Part& part : parts_)
    advise(part, file_offset(part, first_turn(run)), file_offset(part, first_turn(run + 1)), POSIX_FADV_WILLNEED);
}

void StoredEntry::dismiss() const {
  for (const Part& part : parts_) {
    advise(part, part.tensor.offset / kLargestCachedBytes * kLargestCachedBytes, file_offset(part, turns_),
           POSIX_FADV_DONTNEED);
  }
}

void Packer::pack_run(const StoredEntry& entry, int run, std::byte* into) {
  for (int turn = entry.first_turn(run); turn < entry.first_turn(run + 1); ++turn, into += entry.turn_bytes()) {
    for (const auto& [matrix, tensor, offset] : entry.parts()) pack_panel(matrix, tensor, turn, into + offset);
  }
}

void Packer::pack_vector(const Vector& vector, const Tensor& tensor, bool is_final, float* into) {
  tensor.read_floats(0, tensor.shape[0], stored_, values_);
  for (std::int64_t i = 0; i < std::ssize(values_); ++i) {
    float value = values_[i];
    if (vector.form == Vector::Form::kPlusOne && !is_final) value += 1;
    if (vector.form == Vector::Form::kNegativeExp && !is_final) value = -static_cast<float>(arithmetic::exp(value));
    const std::int64_t taps = vector.form == Vector::Form::kTapsFirst ? vector.shape.back() : 1;
    into[i % taps * vector.shape.front() + i / taps] = value;
  }
}

void Packer::pack_panel(const Matrix& matrix, const Tensor& tensor, int panel, std::byte* into) {
  const int first = panel * kPanelOutputs, rows = std::min(kPanelOutputs, matrix.outputs - first);
  if (tensor.type->is_quantized() && tensor.type->format == matrix.format)
    return copy_codes(matrix, tensor, first, rows, into);
  tensor.read_floats(first, rows, stored_, values_);
  std::fill_n(into, kernels::panel_bytes(matrix.format, groups_of(matrix)), std::byte{0});
  if (block_groups(matrix.format) > 0) return round(matrix, rows, into);
  padded_.assign(groups_of(matrix) * kGroupInputs, 0);
  for (int row = 0; row < rows; ++row) {
    std::copy_n(&values_[std::size_t{1} * row * matrix.inputs], matrix.inputs, padded_.begin());
    kernels::pack_floats(matrix.format, padded_.data(), groups_of(matrix), row, into);
  }
}

void Packer::copy_codes(const Matrix& matrix, const Tensor& tensor, int first, int rows, std::byte* into) {
  const Tensor::Factors& factors = tensor.factors;
  float row_factors[kPanelOutputs];
  for (std::int64_t row = 0, read = -1; factors.values && row < rows; ++row) {
    const std::int64_t place = tensor.row_places ? (*tensor.row_places)[first + row] : first + row;
    const std::int64_t index = (factors.first_row + place) / factors.block_rows;
    if (index != std::exchange(read, index)) factors.values->read_floats(index, 1, stored_, values_);
    row_factors[row] = factors.are_divisors ? 1 / values_.front() : values_.front();
  }
  tensor.read_rows(first, rows, stored_);
  kernels::pack_stored(*tensor.type, stored_.data(), rows, matrix.inputs, factors.values ? row_factors : nullptr, into);
}

void Packer::round(const Matrix& matrix, int rows, std::byte* into) {
  const int width = block_groups(matrix.format) * kGroupInputs;
  for (int first = 0; first < matrix.inputs; first += width) {
    padded_.assign(width * kPanelOutputs, 0);
    for (int row = 0; row < rows; ++row) {
      const float* const values = &values_[std::size_t{1} * row * matrix.inputs + first];
      for (int i = 0, count = std::min(width, matrix.inputs - first); i < count; ++i)
        padded_[i * kPanelOutputs + row] = values[i];
    }
    rounding_.round(matrix.format, padded_.data(), blocks_);
    for (int row = 0; row < rows; ++row)
      kernels::pack_block(matrix.format, blocks_[row], first / width, groups_of(matrix), row, into);
  }
}

}  // namespace braid::cpu
