#include "models/model.h"

#include "checkpoint/match.h"

namespace braid {

LayerStates Model::states() const {
  LayerStates all;
  for (const Layer& layer : layers) {
    std::vector<StateDeclaration>& own = all.emplace_back();
    for (const auto& sublayer : layer.sublayers) {
      for (StateDeclaration& state : sublayer->states()) own.push_back(std::move(state));
    }
  }
  return all;
}

WeightList Model::list_weights() {
  WeightList list;
  if (own_head) embedding.list_weights(list);
  for (const Layer& layer : layers) {
    for (const auto& sublayer : layer.sublayers) sublayer->list_weights(list);
  }
  list.add(final_norm.weights);
  (own_head ? *own_head : embedding).list_weights(list);
  return list;
}

void Model::adopt_head(const Checkpoint& checkpoint) {
  const Tensor* stored_head = checkpoint.find(kHeadName);
  const Tensor* stored_embedding = checkpoint.find(kEmbeddingName);
  if (own_head || stored_head == nullptr || stored_embedding == nullptr) return;
  if (!same_contents(*stored_head, *stored_embedding)) own_head.emplace("lm_head", vocab_size(), hidden_size());
}

}  // namespace braid
