// Picks each token's experts, and sorts the choices by expert. Neither needs an atomic operation, or the host.
#pragma once

#include "device/cuda/kernels/common.h"

namespace braid::cuda {

// How many of the keys come before this one: those that are higher, and of equal ones the earlier.
BRAID_INLINE int rank_of(const float* keys, int count, int index) {
  const float key = keys[index];
  int rank = 0;
  BRAID_UNROLL_BY(8)
  for (int other = 0; other < count; ++other)
    rank += keys[other] > key || (keys[other] == key && other < index) ? 1 : 0;
  return rank;
}

// Without this, two keys could have one rank.
BRAID_INLINE float ranked(float key) { return is_nan(key) ? -infinity() : key; }

// Leaves only the experts of the best groups a chance.
BRAID_INLINE void close_groups(const Route& given, float* keys, float* worths) {
  const int size = given.expert_count / given.groups;
  for (int group = thread_index(); group < given.groups; group += block_threads()) {
    float best = keys[group * size], second = size > 1 ? -infinity() : 0;
    for (int member = 1; member < size; ++member) {
      const float key = keys[group * size + member];
      second = most(second, least(key, best));
      best = most(best, key);
    }
    worths[group] = ranked(best + second);
  }
  sync_block();
  for (int expert = thread_index(); expert < given.expert_count; expert += block_threads()) {
    if (rank_of(worths, given.groups, expert / size) >= given.chosen_groups) keys[expert] = -infinity();
  }
  sync_block();
}

// Its shared memory has three floats for each expert, and one for each choice.
BRAID_INLINE void run(const Route& given) {
  const int row = block_x(), count = given.expert_count;
  const bool is_softmax = given.groups == 0;
  float* const scores = as<float>(shared_memory());
  float* const keys = scores + count;
  float* const chosen = keys + count;
  float* const gains = chosen + count;
  for (int expert = thread_index(); expert < count; expert += block_threads()) {
    const float logit = load(given.logits.row(row) + expert);
    scores[expert] = is_softmax ? logit : Math::sigmoid(logit);
    keys[expert] = ranked(scores[expert] + (given.biases != nullptr ? load(given.biases + expert) : 0));
  }
  sync_block();
  if (given.chosen_groups < given.groups) close_groups(given, keys, chosen);
  for (int expert = thread_index(); expert < count; expert += block_threads()) {
    const int rank = rank_of(keys, count, expert);
    if (rank >= given.chosen_count) continue;
    chosen[rank] = scores[expert];
    gains[rank] = given.expert_gains != nullptr ? load(given.expert_gains + expert) : 1;
    store(given.experts.row(row) + rank, static_cast<float>(expert));
  }
  sync_block();
  if (warp() != 0) return;

  const auto weight_of = [&](float score) { return is_softmax ? Math::exp(score - chosen[0]) : score; };
  const bool sums_all = is_softmax && given.normalizes == 0;
  float total = 0;
  for (int i = lane(); i < (sums_all ? count : given.chosen_count); i += kLanes)
    total += weight_of((sums_all ? scores : chosen)[i]);
  total = warp_sum(total);
  const float factor = given.gain / (given.normalizes != 0 ? total + given.epsilon : 1);
  for (int rank = lane(); rank < given.chosen_count; rank += kLanes) {
    const float weight = is_softmax ? weight_of(chosen[rank]) / total : chosen[rank] * factor;
    store(given.weights.row(row) + rank, weight * gains[rank]);
  }
}

// Each thread has a run of the choices. Its shared memory has two numbers for each thread.
BRAID_INLINE void run(const SortChoices& given) {
  const int expert = block_x(), run = parts_of(given.choice_count, block_threads());
  const int first = thread_index() * run, end = least(first + run, given.choice_count);
  const auto expert_of = [&](int choice) {
    return static_cast<int>(load(given.chosen.row(choice / given.chosen_count) + choice % given.chosen_count));
  };
  int earlier = 0, own = 0;
  BRAID_UNROLL_BY(8)
  for (int choice = first; choice < end; ++choice) {
    const int other = expert_of(choice);
    earlier += other < expert ? 1 : 0;
    own += other == expert ? 1 : 0;
  }
  auto* const counts = as<Pack<int, 2>>(shared_memory());
  counts[thread_index()] = {earlier, own};
  sync_block();
  if (own == 0 && thread_index() != 0) return;

  int place = 0;
  for (int thread = 0; thread < block_threads(); ++thread)
    place += counts[thread].at[0] + (thread < thread_index() ? counts[thread].at[1] : 0);
  if (thread_index() == 0) store(given.starts + expert, place);
  if (thread_index() == 0 && expert == 0) store(given.starts + grid_x(), given.choice_count);
  for (int choice = first; choice < end; ++choice) {
    if (expert_of(choice) == expert) store(given.choices + place++, choice);
  }
}

}  // namespace braid::cuda
