// One layer's pass through experts that stay on disk. Each is multiplied as soon as it is in memory, while the next
// ones are read. The order changes no bit, since each has rows of its own.
#pragma once

#include <deque>
#include <vector>

#include "device/cpu/expert_store.h"
#include "device/cpu/products.h"

namespace braid::cpu {

class ExpertTurn {
 public:
  explicit ExpertTurn(std::span<const MlpWeights> experts)
      : experts_(experts), store_(ExpertStore::of(experts.front().up.matrix)) {}
  ExpertTurn(const ExpertTurn&) = delete;
  ExpertTurn& operator=(const ExpertTurn&) = delete;
  ~ExpertTurn() { store_.finish(); }

  // `starts` has the first row of each expert, and the end.
  void begin(std::span<const int> starts, int tokens);
  // One for each expert that has rows, in order: the first halves, and in a second call the second. Throws kSystem.
  void multiply(Workspace& workspace, std::span<const FedProduct> products);

 private:
  const Linear* in_memory(const Linear* linear);

  std::span<const MlpWeights> experts_;
  ExpertStore& store_;
  int first_ = 0;  // of the next products, among the halves that are wanted
  std::vector<FedProduct> batch_;
  std::deque<Linear> linears_;  // of the batch
};

}  // namespace braid::cpu
