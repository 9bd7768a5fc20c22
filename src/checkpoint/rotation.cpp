#include "checkpoint/rotation.h"

namespace braid {

void mark_rotations(const WeightList& weights, const Checkpoint& checkpoint) {
  for (const auto& entry : weights.matrices) {
    for (Matrix* matrix : entry) {
      const Tensor& tensor = *checkpoint.find(matrix->name);
      matrix->rotation = tensor.rotation;
      if (matrix->is_routed && matrix->rotation != entry.front()->rotation)
        tensor.refuse("must be rotated as the experts' gates are");
    }
  }
  for (const Vector* vector : weights.vectors) {
    if (const Tensor& tensor = *checkpoint.find(vector->name); tensor.rotation)
      tensor.refuse("is rotated, but is no matrix");
  }
}

}  // namespace braid
