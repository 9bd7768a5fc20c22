// Stores the keys of groups of tokens, and picks a query's best groups, as cpu/group_index.cpp does.
#pragma once

#include "device/cuda/kernels/experts.h"
#include "device/cuda/kernels/pages.h"

namespace braid::cuda {

// The keys of the sequence of the block's row.
class GroupKeys {
 public:
  BRAID_INLINE explicit GroupKeys(const IndexArguments& given)
      : given_(given), span_(load(given.pages.tables.spans + load(given.pages.tables.row_spans + block_x()))) {}

  // Up to the row's own.
  BRAID_INLINE int tokens() const { return span_.cache_index + block_x() - span_.first_row + 1 - given_.first_token; }
  BRAID_INLINE int complete_groups() const { return tokens() / given_.group_tokens; }

  // Calls use(key), with a pointer to the elements that are stored.
  template <class Use>
  BRAID_INLINE void with_key(int group, const Use& use) const {
    const int last = given_.first_token + (group + 1) * given_.group_tokens - 1;
    std::byte* const tile = tile_of(given_.pages, span_, false, last / kContextTile, 0);
    const int first = last % kContextTile / given_.group_tokens * given_.rows.head_width;
    given_.pages.element_bytes == sizeof(Half) ? use(as<Half>(tile) + first) : use(as<float>(tile) + first);
  }

 private:
  const IndexArguments& given_;
  SpanEntry span_;
};

template <class Element>
BRAID_INLINE void store_narrowed(Element* into, float value) {
  Element stored;
  narrow(value, stored);
  store(into, stored);
}

BRAID_INLINE void run(const StoreIndex& given) {
  const GroupKeys keys(given);
  if (keys.tokens() == 0 || keys.tokens() % given.group_tokens != 0) return;
  float* const key = as<float>(shared_memory());
  position_head(given.rows, block_x(), 0, given.rows.head_width, key);
  keys.with_key(keys.complete_groups() - 1, [&](auto* place) {
    for (int i = lane(); i < given.rows.head_width; i += kLanes) store_narrowed(place + i, key[i]);
  });
}

// By one warp.
BRAID_INLINE float score_group(const ChooseGroups& given, const GroupKeys& keys, int group, const float* queries) {
  const int size = given.rows.head_width;
  float total = 0;
  keys.with_key(group, [&](const auto* key) {
    for (int head = 0; head < given.heads; ++head) {
      float partial = 0;
      BRAID_UNROLL_BY(4)
      for (int i = lane(); i < size; i += kLanes)
        partial = fused(queries[head * size + i], widen(load(key + i)), partial);
      const float score = warp_sum(partial);
      total += score < 0 ? 0 : score;
    }
  });
  return ranked(total);
}

// The candidates stay in the order of their groups. Each has a score and, `room` floats later, its group.
BRAID_INLINE void run(const ChooseGroups& given) {
  const GroupKeys keys(given);
  const int groups = keys.complete_groups(), size = given.rows.head_width, room = given.candidates();
  if (groups <= given.chosen_count) return;
  float* const queries = as<float>(shared_memory());
  int* const stays = as<int>(queries + given.heads * size);
  float* present = as<float>(stays + room);
  float* next = present + 2 * room;
  for (int head = warp(); head < given.heads; head += block_warps())
    position_head(given.rows, block_x(), head, size, queries + head * size);
  sync_block();

  int count = 0;
  BRAID_LOOP
  for (int first = 0; first < groups; first += ChooseGroups::kRoundGroups) {
    const int fresh = least(groups - first, ChooseGroups::kRoundGroups);
    for (int index = warp(); index < fresh; index += block_warps()) {
      const float score = score_group(given, keys, first + index, queries);
      if (lane() != 0) continue;
      present[count + index] = score;
      present[room + count + index] = static_cast<float>(first + index);
    }
    count += fresh;
    sync_block();
    if (count <= given.chosen_count) continue;
    for (int index = thread_index(); index < count; index += block_threads())
      stays[index] = rank_of(present, count, index) < given.chosen_count ? 1 : 0;
    sync_block();
    for (int index = thread_index(); index < count; index += block_threads()) {
      if (stays[index] == 0) continue;
      int place = 0;
      for (int earlier = 0; earlier < index; ++earlier) place += stays[earlier];
      next[place] = present[index];
      next[room + place] = present[room + index];
    }
    sync_block();
    float* const kept = next;
    next = present;
    present = kept;
    count = given.chosen_count;
  }
  for (int index = thread_index(); index < count; index += block_threads())
    store(given.chosen.row(block_x()) + index, present[room + index]);
}

}  // namespace braid::cuda
