#include "device/cpu/packing.h"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "base/byte_progress.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "device/arithmetic.h"
#include "device/cpu/kernels/matmul/pack.h"

namespace braid::cpu {
namespace {

using kernels::kPanelOutputs;

// One thread's memory for the work.
class Packer {
 public:
  explicit Packer(const kernels::RoundingKernels& rounding) : rounding_(rounding) {}

  void pack_vector(const Vector& vector, const Tensor& tensor, bool is_final, float* into) {
    tensor.read_floats(0, tensor.shape[0], stored_, values_);
    for (std::int64_t i = 0; i < std::ssize(values_); ++i) {
      float value = values_[i];
      if (vector.form == Vector::Form::kPlusOne && !is_final) value += 1;
      if (vector.form == Vector::Form::kNegativeExp && !is_final) value = -static_cast<float>(arithmetic::exp(value));
      const std::int64_t taps = vector.form == Vector::Form::kTapsFirst ? vector.shape.back() : 1;
      into[i % taps * vector.shape.front() + i / taps] = value;
    }
  }

  void pack_panel(const Matrix& matrix, const Tensor& tensor, int panel, std::byte* into) {
    const int first = panel * kPanelOutputs, rows = std::min(kPanelOutputs, matrix.outputs - first);
    if (tensor.type->is_quantized() && tensor.type->format == matrix.format)
      return copy_codes(matrix, tensor, first, rows, into);
    tensor.read_floats(first, rows, stored_, values_);
    if (block_groups(matrix.format) > 0) return round(matrix, rows, into);
    padded_.assign(groups_of(matrix) * kGroupInputs, 0);
    for (int row = 0; row < rows; ++row) {
      std::copy_n(&values_[std::size_t{1} * row * matrix.inputs], matrix.inputs, padded_.begin());
      kernels::pack_floats(matrix.format, padded_.data(), groups_of(matrix), row, into);
    }
  }

 private:
  void copy_codes(const Matrix& matrix, const Tensor& tensor, int first, int rows, std::byte* into) {
    const Tensor::Factors& factors = tensor.factors;
    float row_factors[kPanelOutputs];
    for (std::int64_t row = 0, read = -1; factors.values && row < rows; ++row) {
      const std::int64_t place = tensor.row_places ? (*tensor.row_places)[first + row] : first + row;
      const std::int64_t index = (factors.first_row + place) / factors.block_rows;
      if (index != std::exchange(read, index)) factors.values->read_floats(index, 1, stored_, values_);
      row_factors[row] = factors.are_divisors ? 1 / values_.front() : values_.front();
    }
    tensor.read_rows(first, rows, stored_);
    kernels::pack_stored(*tensor.type, stored_.data(), rows, matrix.inputs, factors.values ? row_factors : nullptr,
                         into);
  }

  void round(const Matrix& matrix, int rows, std::byte* into) {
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

  kernels::RoundingKernels rounding_;
  std::vector<std::byte> stored_;
  std::vector<float> values_;
  std::vector<float> padded_;
  RowBlock blocks_[kPanelOutputs] = {};
};

template <class BytesAt>
std::uint64_t checksum_of_runs(std::uint64_t size_bytes, int threads, const BytesAt& bytes_at) {
  constexpr std::uint64_t kRunBytes = 16 * kMiB;
  std::vector<std::uint64_t> hashes(divide_up(size_bytes, kRunBytes));
  ThreadPool(threads).for_each(static_cast<int>(hashes.size()), [&](int index, int /*thread*/) {
    check_interrupt();
    const std::uint64_t start = index * kRunBytes;
    const std::span<const std::byte> bytes = bytes_at(start, std::min(kRunBytes, size_bytes - start));
    hashes[index] = XXH3_64bits(bytes.data(), bytes.size());
  });
  return XXH3_64bits(hashes.data(), std::span(hashes).size_bytes());
}

}  // namespace

std::uint64_t lay_out(const WeightList& weights, const std::byte* base) {
  std::uint64_t end = 0;
  for (Vector* vector : weights.vectors) {
    if (base != nullptr) vector->data = address_of(base + end);
    end += round_up<std::uint64_t>(element_count(vector->shape), kPanelOutputs) * sizeof(float);
  }
  for (const auto& entry : weights.matrices) {
    std::size_t stride = 0;
    for (Matrix* matrix : entry) {
      if (base != nullptr) matrix->data = address_of(base + end + stride);
      stride += kernels::panel_bytes(matrix->format, groups_of(*matrix));
    }
    for (Matrix* matrix : entry) matrix->stride_bytes = stride;
    end += stride * panels_of(*entry.front());
  }
  return end;
}

Mapping pack_weights(const WeightList& weights, const Checkpoint& checkpoint, const kernels::KernelSet& kernel_set,
                     int threads) {
  ThreadPool pool(threads);
  Mapping memory(lay_out(weights, nullptr), "the weights");
  lay_out(weights, memory.data());

  std::vector<Packer> packers(pool.size(), Packer(kernel_set.rounding));
  pool.for_each(static_cast<int>(weights.vectors.size()), [&](int index, int thread) {
    const Vector& vector = *weights.vectors[index];
    packers[thread].pack_vector(vector, *checkpoint.find(vector.name), checkpoint.has_final_vectors,
                                pointer_to<float>(vector.data));
  });
  ByteProgress progress("Packing the weights", 0, memory.size_bytes(),
                        is_logged(LogLevel::kInfo) && memory.size_bytes() > kGiB / 4);
  for (const auto& entry : weights.matrices) {
    for (const Matrix* matrix : entry) {
      const Tensor& tensor = *checkpoint.find(matrix->name);
      pool.for_each(panels_of(*matrix), [&](int panel, int thread) {
        check_interrupt();
        packers[thread].pack_panel(*matrix, tensor, panel, panel_of(*matrix, panel));
      });
    }
    progress.update(panel_of(*entry.front(), panels_of(*entry.front())) - memory.data());
  }
  return memory;
}

std::uint64_t checksum_of(std::span<const std::byte> memory, int threads) {
  return checksum_of_runs(memory.size(), threads,
                          [&](std::uint64_t start, std::uint64_t bytes) { return memory.subspan(start, bytes); });
}

std::uint64_t checksum_of(const Buffer& buffer) {
  std::vector<std::byte> copy;
  return checksum_of_runs(buffer.size_bytes(), 1, [&](std::uint64_t start, std::uint64_t bytes) {
    copy.resize(bytes);
    buffer.read(start, copy);
    return std::span<const std::byte>(copy);
  });
}

}  // namespace braid::cpu
