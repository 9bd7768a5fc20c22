// Finds keys and values in the arena, where they lie as on the processor, and stores new ones.
#pragma once

#include "device/cuda/kernels/common.h"

namespace braid::cuda {

// `index` counts tiles from the sequence's start, also in a window.
BRAID_INLINE std::byte* tile_of(const Pages& pages, const SpanEntry& span, bool of_values, int index, int kv_head) {
  const int passed = pages.window_tokens > 0 ? most(span.listed_index + 1 - pages.window_tokens, 0) : 0;
  const int page = index / pages.page_tiles - passed / kContextTile / pages.page_tiles;
  const std::int64_t tile_bytes = pages.element_bytes * kContextTile * pages.head_size;
  return block_of(pages.tables, span.first_list + pages.group, page) +
         (of_values ? pages.values_offset : pages.keys_offset) +
         (std::int64_t{index % pages.page_tiles} * pages.kv_heads + kv_head) * tile_bytes;
}

// A warp normalises and turns one head, into shared memory.
BRAID_INLINE void position_head(const HeadRows& heads, int row, int head, int size, float* into) {
  const float* const values = heads.rows.row(row) + head * heads.head_width;
  for (int i = lane(); i < size; i += kLanes) into[i] = load(values + i);
  if (heads.norm.weights != nullptr) {
    const float factor = norm_factor(heads.norm, size, [&](int i) { return into[i]; });
    for (int i = lane(); i < size; i += kLanes) into[i] = into[i] * factor * load(heads.norm.weights + i);
  }
  sync_warp();
  for (int i = lane(); i < heads.pairs; i += kLanes) {
    const float cosine = load(heads.angles.row(row) + i), sine = load(heads.angles.row(row) + heads.pairs + i);
    const float first = into[i], second = into[heads.pairs + i];
    into[i] = first * cosine - second * sine;
    into[heads.pairs + i] = second * cosine + first * sine;
  }
  sync_warp();
}

BRAID_INLINE void narrow(float value, float& to) { to = value; }
BRAID_INLINE void narrow(float value, Half& to) {
  constexpr float kLargest = 65504;
  to = static_cast<Half>(narrow_half(value < -kLargest ? -kLargest : value > kLargest ? kLargest : value));
}

// As CacheKernels::store(). The first token of a tile clears only the keys that this step does not write.
template <class Element>
BRAID_INLINE void store_head(const StoreKeys& given) {
  const Pages& pages = given.pages;
  const int row = block_x(), head = block_y(), size = pages.head_size;
  const SpanEntry span = load(pages.tables.spans + load(pages.tables.row_spans + row));
  const int index = span.cache_index + row - span.first_row, slot = index % kContextTile;
  const int first_unwritten = slot == 0 ? span.first_row + span.token_count - row : kContextTile;
  Element* const keys = as<Element>(tile_of(pages, span, false, index / kContextTile, head));
  Element* const values = as<Element>(tile_of(pages, span, true, index / kContextTile, head));
  float* const key = as<float>(shared_memory());
  position_head(given.keys, row, head, size, key);

  const bool is_value_too = pages.keys_are_values != 0;
  int is_spoilt = 0;
  for (int i = lane(); i < size; i += kLanes) {
    if (is_value_too) {
      is_spoilt |= is_finite(key[i]) ? 0 : 1;
      continue;
    }
    Element stored;
    narrow(load(given.values.row(row) + head * size + i), stored);
    if (!is_finite(widen(stored))) {
      is_spoilt = 1;
      stored = {};
    }
    store(values + slot * size + i, stored);
  }
  is_spoilt = warp_max(is_spoilt);
  for (int i = lane(); i < size; i += kLanes) {
    Element stored;
    narrow(is_spoilt == 0 ? key[i] : i == 0 ? not_a_number() : is_value_too ? 0 : key[i], stored);
    store(keys + i * kContextTile + slot, stored);
    for (int other = first_unwritten; other < kContextTile; ++other) store(keys + i * kContextTile + other, Element{});
  }
}

BRAID_INLINE void run(const StoreKeys& given) {
  given.pages.element_bytes == sizeof(Half) ? store_head<Half>(given) : store_head<float>(given);
}

}  // namespace braid::cuda
