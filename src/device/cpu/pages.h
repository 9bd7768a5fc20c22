// Finds a sequence's keys and values in the arena, and cuts a step's rows along them.
#pragma once

#include <algorithm>
#include <span>

#include "device/cpu/attention_result.h"
#include "device/cpu/workspace.h"

namespace braid::cpu {

// Consecutive rows of one span.
struct RowRun {
  const Span* span;
  int first_row;
  int rows;

  int first_index() const { return span->cache_index + first_row - span->first_row; }
};

// Cuts wherever the cache index is a multiple of `most_rows`. `room` has a place for each row.
inline std::span<RowRun> cut_spans(std::span<const Span> spans, int most_rows, std::span<RowRun> room) {
  std::size_t count = 0;
  for (const Span& span : spans) {
    for (int done = 0; done < span.token_count;) {
      const int rows = std::min(span.token_count - done, most_rows - (span.cache_index + done) % most_rows);
      room[count++] = {&span, span.first_row + done, rows};
      done += rows;
    }
  }
  return room.first(count);
}

// A page is [tile][head]. `index` counts tiles from the sequence's start, also in a window.
inline std::byte* tile_of(const Workspace& workspace, const AttentionShape& shape, const StatePlace& state,
                          const Span& span, int index, int kv_head) {
  const StateGroup& group = workspace.tables().layout->groups[state.group];
  const int page_tiles = group.tokens_per_page / kTileTokens;
  const int page = index / page_tiles - static_cast<int>(group.first_page(span.listed_index()));
  const std::size_t tile_bytes = element_bytes(shape.cache_type) * kTileTokens * shape.head_size;
  return workspace.block(span, state, page) + state.page_offset_bytes +
         (index % page_tiles * shape.kv_heads + kv_head) * tile_bytes;
}

// Normalises and turns the head at `offset` in a row, and returns it.
inline float* position_head(const Workspace& workspace, const Heads& heads, int row, int offset) {
  float* const head = row_of(heads.rows, row) + offset;
  if (heads.norm != nullptr) workspace.normalize(*heads.norm, head, head);
  if (heads.angles) {
    const float* const cosines = row_of(heads.angles, row);
    workspace.kernels().rows.rotate(head, cosines, cosines + heads.angles.width / 2, heads.angles.width / 2);
  }
  return head;
}

}  // namespace braid::cpu
