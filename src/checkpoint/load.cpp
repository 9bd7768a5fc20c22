#include "checkpoint/load.h"

#include <algorithm>
#include <cmath>

#include "kernels/matmul/pack.h"

namespace braid {
namespace {

using kernels::kPanelOutputs;
using kernels::WeightFormat;

constexpr std::uint64_t kPrefetchBytes = 8 * kKiB;

WeightFormat format_for(const Matrix& matrix, DType dtype, const Checkpoint* checkpoint) {
  if (dtype == DType::kAuto && !matrix.stays_float) return WeightFormat::kQ8;
  if (dtype == DType::kBfloat16 && !matrix.stays_float) return WeightFormat::kBfloat16;
  // Widening is exact, so bfloat16 weights give the same results at half the size.
  const bool is_bfloat16 = checkpoint == nullptr || checkpoint->find(matrix.name)->type == TensorType::kBfloat16;
  return is_bfloat16 ? WeightFormat::kBfloat16 : WeightFormat::kFloat32;
}

// Gives each weight its format and its place after `base`, which may be null. Returns the size of all.
std::uint64_t lay_out(const WeightList& weights, DType dtype, const Checkpoint* checkpoint, const std::byte* base) {
  std::uint64_t end = 0;
  for (Vector* vector : weights.vectors) {
    if (base != nullptr) vector->data = reinterpret_cast<const float*>(base + end);
    end += round_up<std::uint64_t>(vector->size(), kPanelOutputs) * sizeof(float);
  }
  for (const auto& entry : weights.matrices) {
    std::size_t stride = 0;
    for (Matrix* matrix : entry) {
      matrix->format = format_for(*matrix, dtype, checkpoint);
      if (base != nullptr) matrix->data = base + end + stride;
      stride += kernels::panel_bytes(matrix->format, matrix->groups());
    }
    for (Matrix* matrix : entry) matrix->panel_stride = stride;
    end += stride * entry.front()->panels();
  }
  return end + kPrefetchBytes;
}

struct Buffers {
  std::vector<std::byte> stored;
  std::vector<float> values;
};

void load_vector(const Vector& vector, const Tensor& tensor, Buffers& buffers, float* into) {
  const std::int64_t size = vector.size();
  buffers.stored.resize(stored_bytes(tensor.type, size));
  buffers.values.resize(size);
  tensor.file->read(tensor.offset, buffers.stored);
  widen(tensor.type, buffers.stored.data(), size, buffers.values.data());
  for (std::int64_t i = 0; i < size; ++i) {
    const float value = buffers.values[i];
    switch (vector.form) {
      case Vector::Form::kAsStored:
        into[i] = value;
        break;
      case Vector::Form::kPlusOne:
        into[i] = 1 + value;
        break;
      case Vector::Form::kNegativeExp:
        into[i] = -std::exp(value);
        break;
      case Vector::Form::kTapsFirst:
        into[i % vector.shape.back() * vector.shape.front() + i / vector.shape.back()] = value;
        break;
    }
  }
}

void load_panel(const Matrix& matrix, const Tensor& tensor, int panel, Buffers& buffers, std::byte* into) {
  const int rows = std::min(kPanelOutputs, matrix.outputs - panel * kPanelOutputs);
  const std::uint64_t row_bytes = stored_bytes(tensor.type, matrix.inputs);
  buffers.stored.resize(rows * row_bytes);
  buffers.values.assign(round_up(matrix.inputs, kernels::kGroupInputs), 0);
  tensor.file->read(tensor.offset + row_bytes * panel * kPanelOutputs, buffers.stored);
  for (int row = 0; row < rows; ++row) {
    widen(tensor.type, buffers.stored.data() + row * row_bytes, matrix.inputs, buffers.values.data());
    kernels::pack_row(matrix.format, buffers.values.data(), matrix.groups(), row, into);
  }
}

}  // namespace

std::uint64_t loaded_bytes(const WeightList& weights, DType dtype, const Checkpoint* checkpoint) {
  return lay_out(weights, dtype, checkpoint, nullptr);
}

Mapping load_weights(const WeightList& weights, DType dtype, const Checkpoint& checkpoint, ThreadPool& pool) {
  Mapping memory(loaded_bytes(weights, dtype, &checkpoint), "the weights");
  lay_out(weights, dtype, &checkpoint, memory.data());
  const auto writable = [&](const void* place) {
    return memory.data() + (static_cast<const std::byte*>(place) - memory.data());
  };

  std::vector<Buffers> buffers(pool.size());
  pool.for_each(static_cast<int>(weights.vectors.size()), [&](int index, int thread) {
    const Vector& vector = *weights.vectors[index];
    load_vector(vector, *checkpoint.find(vector.name), buffers[thread],
                reinterpret_cast<float*>(writable(vector.data)));
  });
  for (const auto& entry : weights.matrices) {
    for (const Matrix* matrix : entry) {
      const Tensor& tensor = *checkpoint.find(matrix->name);
      pool.for_each(matrix->panels(), [&](int panel, int thread) {
        load_panel(*matrix, tensor, panel, buffers[thread], writable(matrix->panel(panel)));
      });
    }
  }
  return memory;
}

}  // namespace braid
