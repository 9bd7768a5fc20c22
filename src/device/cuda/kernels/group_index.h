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

// A block's best groups so far, in their order. Each has a score and, `room` floats later, its number.
class Candidates {
 public:
  BRAID_INLINE Candidates(const ChooseGroups& given, float* memory)
      : most_(given.chosen_count),
        room_(given.candidates()),
        stays_(as<int>(memory)),
        present_(memory + room_),
        next_(present_ + 2 * room_) {}

  BRAID_INLINE void put(int fresh_index, float score, float group) const {
    present_[count_ + fresh_index] = score;
    present_[room_ + count_ + fresh_index] = group;
  }

  // The whole block calls it, once so many have been put.
  BRAID_INLINE void keep_best(int fresh) {
    count_ += fresh;
    sync_block();
    if (count_ <= most_) return;
    for (int index = thread_index(); index < count_; index += block_threads())
      stays_[index] = rank_of(present_, count_, index) < most_ ? 1 : 0;
    sync_block();
    for (int index = thread_index(); index < count_; index += block_threads()) {
      if (stays_[index] == 0) continue;
      int place = 0;
      for (int earlier = 0; earlier < index; ++earlier) place += stays_[earlier];
      next_[place] = present_[index];
      next_[room_ + place] = present_[room_ + index];
    }
    sync_block();
    float* const kept = next_;
    next_ = present_;
    present_ = kept;
    count_ = most_;
  }

  // `scores` may be null.
  BRAID_INLINE void write(float* scores, float* groups) const {
    for (int index = thread_index(); index < count_; index += block_threads()) {
      if (scores != nullptr) store(scores + index, present_[index]);
      store(groups + index, present_[room_ + index]);
    }
  }

 private:
  int most_, room_, count_ = 0;
  int* stays_;
  float *present_, *next_;
};

BRAID_INLINE void run(const ChooseGroups& given) {
  const GroupKeys keys(given);
  const int groups = keys.complete_groups(), size = given.rows.head_width, share = parts_of(groups, given.shares);
  if (groups <= given.chosen_count) return;
  float* const queries = as<float>(shared_memory());
  Candidates best(given, queries + given.heads * size);
  const auto finalists = [&](int owner) { return given.finalists.row(block_x()) + 2 * owner * given.chosen_count; };
  const auto groups_of = [&](int owner) { return least(share, groups - owner * share); };
  // Calls put_round(first, fresh) for so many candidates in all.
  const auto in_rounds = [&](int count, const auto& put_round) {
    BRAID_LOOP
    for (int first = 0; first < count; first += ChooseGroups::kRoundGroups) {
      const int fresh = least(count - first, ChooseGroups::kRoundGroups);
      put_round(first, fresh);
      best.keep_best(fresh);
    }
  };

  if (given.is_final != 0) {
    BRAID_LOOP
    for (int owner = 0; owner < given.shares; ++owner) {
      in_rounds(least(groups_of(owner), given.chosen_count), [&](int first, int fresh) {
        const float* const scores = finalists(owner) + first;
        for (int index = thread_index(); index < fresh; index += block_threads())
          best.put(index, load(scores + index), load(scores + given.chosen_count + index));
      });
    }
    return best.write(nullptr, given.chosen.row(block_x()));
  }
  for (int head = warp(); head < given.heads; head += block_warps())
    position_head(given.rows, block_x(), head, size, queries + head * size);
  sync_block();
  in_rounds(groups_of(block_y()), [&](int first, int fresh) {
    for (int index = warp(); index < fresh; index += block_warps()) {
      const int group = block_y() * share + first + index;
      const float score = score_group(given, keys, group, queries);
      if (lane() == 0) best.put(index, score, static_cast<float>(group));
    }
  });
  if (given.shares == 1) return best.write(nullptr, given.chosen.row(block_x()));
  best.write(finalists(block_y()), finalists(block_y()) + given.chosen_count);
}

}  // namespace braid::cuda
