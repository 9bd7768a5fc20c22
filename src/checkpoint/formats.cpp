#include "checkpoint/formats.h"

#include <algorithm>
#include <array>

namespace braid {
namespace {

using Role = Matrix::Role;

WeightFormat format_for(const Matrix& matrix, const Tensor& tensor, DType dtype, Quantization quantization) {
  const TensorType& type = *tensor.type;
  const bool wants_exact =
      matrix.role == Role::kFloat || (dtype == DType::kFloat32 && quantization == Quantization::kNone);
  if (wants_exact) return type.format && !type.is_quantized() ? *type.format : WeightFormat::kFloat32;
  // Rounding twice would lose more than a file that was made at the smaller size. Only NVFP4 can hold factors too.
  const bool holds_factors = type.format == WeightFormat::kNvfp4 && tensor.factors.block_columns >= matrix.inputs;
  if (type.is_quantized() && (!tensor.factors.values || holds_factors)) return *type.format;
  if (quantization == Quantization::kNone)
    return tensor.factors.values ? WeightFormat::kBfloat16 : type.format.value_or(WeightFormat::kBfloat16);
  if (quantization == Quantization::k8Bit) return WeightFormat::kQ8_0;
  const bool is_finer = matrix.role == Role::kHead || (matrix.role == Role::kSensitive && matrix.is_in_finer_layer);
  return is_finer ? WeightFormat::kQ6K : WeightFormat::kQ4K;
}

}  // namespace

void choose_formats(const WeightList& weights, DType dtype, Quantization quantization, const Checkpoint* checkpoint) {
  if (quantization == Quantization::kAuto) {
    const bool stays = dtype != DType::kAuto || (checkpoint != nullptr && checkpoint->is_quantized());
    quantization = stays ? Quantization::kNone : Quantization::k8Bit;
  }
  const Tensor assumed{.type = find_tensor_type("BF16")};
  for (const auto& entry : weights.matrices) {
    for (Matrix* matrix : entry) {
      matrix->format =
          format_for(*matrix, checkpoint != nullptr ? *checkpoint->find(matrix->name) : assumed, dtype, quantization);
    }
  }
}

std::string describe_formats(const WeightList& weights) {
  std::array<std::pair<std::int64_t, WeightFormat>, kWeightFormats> counts{};
  for (const auto& entry : weights.matrices) {
    for (const Matrix* matrix : entry) {
      auto& [count, format] = counts[static_cast<int>(matrix->format)];
      if (matrix->role != Role::kFloat) count += std::int64_t{matrix->outputs} * matrix->inputs;
      format = matrix->format;
    }
  }
  std::ranges::sort(counts, std::greater());
  std::string names;
  int fewest_bits = 0;  // of the formats that are common: a file is not named for one stray tensor
  for (const auto& [count, format] : counts) {
    if (count == 0) break;
    names += (names.empty() ? "" : ", ") + std::string(to_string(format));
    const int bits = code_bits(format);
    if (bits > 0 && (fewest_bits == 0 || (bits < fewest_bits && count * 4 > counts.front().first))) fewest_bits = bits;
  }
  return (fewest_bits == 0 ? "floats" : std::to_string(fewest_bits) + "-bit") + " (" + names + ")";
}

}  // namespace braid
