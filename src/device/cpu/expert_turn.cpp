#include "device/cpu/expert_turn.h"

#include <utility>

namespace braid::cpu {

void ExpertTurn::begin(std::span<const int> starts, int tokens) {
  for (const auto half : {&MlpWeights::up, &MlpWeights::down}) {
    for (std::size_t expert = 0; expert < experts_.size(); ++expert) {
      if (const int rows = starts[expert + 1] - starts[expert]; rows > 0)
        store_.want((experts_[expert].*half).matrix, static_cast<float>(rows) / static_cast<float>(tokens));
    }
  }
}

void ExpertTurn::multiply(Workspace& workspace, std::span<const FedProduct> products) {
  const int count = static_cast<int>(products.size()), first = std::exchange(first_, first_ + count);
  while (true) {
    std::span<const int> ready;
    workspace.for_each(Operation::kReading, 1,
                       [&](int /*task*/, int /*thread*/) { ready = store_.take(first + count); });
    if (ready.empty()) break;
    batch_.clear();
    linears_.clear();
    for (const int number : ready) {
      FedProduct& product = batch_.emplace_back(products[number - first]);
      product.linear = in_memory(product.linear);
      product.gate = in_memory(product.gate);
    }
    multiply_all(workspace, batch_, Operation::kProducts);
  }
  // A step that uses most experts of this layer will use most of the next, so the disk need not rest until then.
  const auto all = static_cast<int>(experts_.size());
  if (first > 0 && 4 * count >= 3 * all) store_.expect_after(experts_.back().down.matrix, 2 * all);
}

const Linear* ExpertTurn::in_memory(const Linear* linear) {
  if (linear == nullptr) return nullptr;
  Linear& copy = linears_.emplace_back(*linear);
  copy.matrix.data = store_.address(linear->matrix);
  return &copy;
}

}  // namespace braid::cpu
