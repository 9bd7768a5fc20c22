// Attention over one segment of one key-value head's context.
//
// The cache holds tiles of 16 tokens: keys as [dimension][token] and values as [token][dimension]. A segment is 16
// tiles. It starts afresh and yields a maximum, a sum and an output, which the caller folds from left to right.
#pragma once

#include <cstddef>

namespace braid::kernels {

inline constexpr int kTileTokens = 16;
inline constexpr int kSegmentTiles = 16;
inline constexpr int kSegmentTokens = kTileTokens * kSegmentTiles;

// A query's result for a segment is `head_size` floats, the sum of exp(score - maximum) * value, and then these two.
inline constexpr int kMaximumSlot = 0, kSumSlot = 1;

struct AttentionSegment {
  // Tiles of the kernel's element type, as many as the last query sees.
  const void* key_tiles[kSegmentTiles];
  const void* value_tiles[kSegmentTiles];
  int head_size;
  int rows;
  const float* queries;  // [row][head_size], already scaled
  // [row]: how many of the segment's tokens it sees; at least one, and never fewer than the row before.
  const int* visible;
  float* scores;   // scratch, [row][kSegmentTokens]
  float* results;  // [row]
  std::ptrdiff_t result_stride;
  const void* next_key_tiles[kSegmentTiles] = {};  // of the following segment, where there are any: only to fetch them
  // [row], if not null: how many of the first of those tokens lie behind its window; not all, and never fewer than for
  // the row before. Tiles that lie wholly behind the first row's window are not read.
  const int* passed = nullptr;

  // These are for 8 bits. If the keys are the values, their last `latent_size` dimensions have tiles of their own. The
  // values are only those, and so are `next_key_tiles`. The other dimensions of a result are 0.
  int latent_size = 0;
  const void* latent_tiles[kSegmentTiles] = {};
  float* room = nullptr;  // scratch
};

struct CacheKernels {
  // Writes one token into its tiles. The first token of a tile also clears the keys of the other fifteen, so no
  // kernel ever reads what an earlier owner left there. Halves are clamped to their largest finite value.
  // A value that is not finite becomes 0, and the start of its key NaN. So it reaches only the rows that see it.
  void (*store)(const float* key, const float* value, int head_size, int slot, void* key_tile, void* value_tile);
  // It leaves each row's exp(score - maximum) in `scores`.
  void (*attend)(const AttentionSegment& segment);
  // The sum of max(query . key, 0) over queries that lie side by side.
  float (*score_group)(const void* key, const float* queries, int heads, int size);
};

struct AttentionKernels {
  CacheKernels float16;
  CacheKernels float32;
};

const AttentionKernels& plain_attention_kernels();

}  // namespace braid::kernels
