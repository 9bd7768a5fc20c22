#include "device/device.h"

#include <algorithm>
#include <array>

namespace braid {

void Device::reserve_scratch(std::uint64_t bytes) {
  scratch_memory_ =
      allocate_scratch(round_up(bytes, Scratch::kAlignmentBytes), "the activations of --max-batch-tokens");
  scratch_ = Scratch(*scratch_memory_);
}

Rows Device::take_rotated(const Rotation& rotation, Rows input, const RmsNorm* norm) {
  const Rows rotated = take_rows(input.count, input.width);
  const Scratch::Scope scope(scratch());
  if (norm != nullptr) {
    const Rows normalized = rotation.runs > 1 ? take_rows(input.count, input.width) : rotated;
    normalize(*norm, 1, input, normalized);
    input = normalized;
  }
  rotate(rotation, Turning::kForth, input, rotated);
  return rotated;
}

void Device::project(Rows input, const RmsNorm* norm, std::initializer_list<Product> products, Operation operation) {
  BRAID_CHECK(products.size() <= kMaxProducts);
  std::array<Product, kMaxProducts> waiting;
  std::span<Product> left(waiting.begin(), std::ranges::copy_if(products, waiting.begin(), &Product::linear).out);
  // Those of one rotation run together. A gate that has another than its matrix runs on its own.
  while (!left.empty()) {
    const Scratch::Scope scope(scratch());
    const Product first = left.front();
    const Rotation* const rotation = first.linear->matrix.rotation.get();
    const auto joins = [&](const Product& product) {
      return product.linear->matrix.rotation.get() == rotation &&
             (product.gate == nullptr || product.gate->matrix.rotation.get() == rotation);
    };
    std::size_t count = 1;
    if (joins(first)) {
      count = std::ranges::partition(left, joins).begin() - left.begin();
      multiply(rotation != nullptr ? take_rotated(*rotation, input, norm) : input, rotation != nullptr ? nullptr : norm,
               left.first(count), operation);
    } else {
      if (first.limits)
        fail(ErrorKind::kBadCheckpoint, "'{}' must be rotated as its gate is", first.linear->matrix.name);
      const Rows gates = take_rows(first.output.count, first.output.width);
      project(input, norm, {{first.gate, gates}, {first.linear, first.output}}, operation);
      gate(first.activation, first.output, gates, first.output);
    }
    left = left.subspan(count);
  }
}

}  // namespace braid
