// Cuts a step's queries into tiles, and their segments into tasks. Layers of one shape share the plan.
#pragma once

#include <span>
#include <vector>

#include "device/cuda/runtime/runtime.h"
#include "device/cuda/stream.h"
#include "device/cuda/tuning.h"
#include "device/operations.h"

namespace braid::cuda {

// How many segments of one row's queries there is room for, where blocks share them.
int shared_segments(const Tuning& tuning, const AttentionShape& shape);

struct QueryPlan {
  // The tasks for tiles of one size.
  struct Batch {
    int tile_queries = 0;
    const AttentionTask* tasks = nullptr;
    int task_count = 0;
  };

  // If `dense_tokens` is not 0, each query sees so many. Throws kInvalidArgument if a head is too large for the card.
  QueryPlan(Stream& stream, const Card& card, const Tuning& tuning, const AttentionShape& own_shape,
            std::span<const Span> spans, int dense_tokens);

  AttentionShape shape;
  const QueryTile* tiles = nullptr;
  std::vector<Batch> batches;
  // The tiles whose segments blocks share come first.
  int shared_tiles = 0, most_shared_queries = 0;
};

}  // namespace braid::cuda
