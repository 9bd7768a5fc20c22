// Picks each token's experts, and weighs them.
#include <algorithm>
#include <array>
#include <limits>

#include "device/cpu/cpu_device.h"

namespace braid::cpu {
namespace {

// The best candidates, the best first.
struct Ranking {
  float* candidates;
  float* keys;
  int size;

  template <class Key>
  void fill(int count, const Key& key_of) const {
    for (int candidate = 0; candidate < count; ++candidate) {
      const float key = key_of(candidate);
      int rank = std::min(candidate, size);
      for (; rank > 0 && key > keys[rank - 1]; --rank) {
        if (rank < size) put(rank, candidates[rank - 1], keys[rank - 1]);
      }
      if (rank < size) put(rank, static_cast<float>(candidate), key);
    }
  }

  void put(int rank, float candidate, float key) const {
    candidates[rank] = candidate;
    keys[rank] = key;
  }
  int at(int rank) const { return static_cast<int>(candidates[rank]); }
};

// Softmax over all experts, cut to the best and normalised again, is softmax over the best.
void choose_by_softmax(const kernels::KernelSet& kernels, const Routing& routing, const float* logits, Ranking chosen) {
  chosen.fill(routing.expert_count, [&](int expert) { return logits[expert]; });
  const float best = chosen.keys[0];
  float total = kernels.logits.exp_sum(chosen.keys, chosen.size, best, 1, chosen.keys);
  if (!routing.normalizes) total = kernels.logits.exp_sum(logits, routing.expert_count, best, 1, nullptr);
  for (int rank = 0; rank < chosen.size; ++rank) chosen.keys[rank] /= total;
}

void choose_by_score(const kernels::RowKernels& kernels, const Routing& routing, const float* scores,
                     const float* biases, Ranking chosen) {
  const Routing::Sigmoid& sigmoid = *routing.sigmoid;
  const auto biased = [&](int expert) { return scores[expert] + (biases != nullptr ? biases[expert] : 0); };
  const int group_size = routing.expert_count / sigmoid.groups;
  std::array<float, kMaxExpertGroups> groups, worths;
  const Ranking best_groups{groups.data(), worths.data(), sigmoid.chosen_groups};
  best_groups.fill(sigmoid.groups, [&](int group) {
    std::array<float, 2> members{}, pair{};
    Ranking{members.data(), pair.data(), 2}.fill(group_size,
                                                 [&](int member) { return biased(group * group_size + member); });
    return pair[0] + pair[1];
  });
  std::array<bool, kMaxExpertGroups> is_open{};
  for (int rank = 0; rank < best_groups.size; ++rank) is_open[best_groups.at(rank)] = true;

  chosen.fill(routing.expert_count, [&](int expert) {
    return is_open[expert / group_size] ? biased(expert) : -std::numeric_limits<float>::infinity();
  });
  for (int rank = 0; rank < chosen.size; ++rank) chosen.keys[rank] = scores[chosen.at(rank)];
  const float total = kernels.sum(chosen.keys, chosen.size) + sigmoid.epsilon;
  for (int rank = 0; rank < chosen.size; ++rank) chosen.keys[rank] *= sigmoid.gain / (routing.normalizes ? total : 1);
}

}  // namespace

void CpuDevice::route(const Routing& routing, RouterVectors vectors, Rows logits, Choices choices) {
  BRAID_CHECK(!routing.sigmoid || routing.sigmoid->groups <= kMaxExpertGroups);
  workspace_.for_each_row(Operation::kRouting, logits.count, [&](int row) {
    float* const scores = row_of(logits, row);
    const Ranking chosen{row_of(choices.experts, row), row_of(choices.weights, row), routing.chosen_count};
    if (routing.sigmoid) {
      workspace_.kernels().rows.activate(Activation::kSigmoid, scores, routing.expert_count);
      choose_by_score(workspace_.kernels().rows, routing, scores,
                      vectors.choice_biases != nullptr ? floats_of(*vectors.choice_biases) : nullptr, chosen);
    } else {
      choose_by_softmax(workspace_.kernels(), routing, scores, chosen);
    }
    for (int rank = 0; vectors.gains != nullptr && rank < chosen.size; ++rank)
      chosen.keys[rank] *= floats_of(*vectors.gains)[chosen.at(rank)];
  });
}

}  // namespace braid::cpu
