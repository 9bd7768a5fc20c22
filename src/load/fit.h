// Whether a model's weights fit in memory, and what would if they do not. All throw kSystem with that advice.
#pragma once

#include "load/memory_plan.h"

namespace braid {

// The weights that stay in the host's memory, and one request if the cache is there too.
bool fits_host(const MemoryPlan& plan);

// As plan_memory().
MemoryPlan plan_within(Model& model, const Checkpoint* checkpoint, const LoadOptions& options, const MemoryRoom& room);
// Only that the card holds its share, beside the planned cache, which is at least one request.
void check_card(const MemoryPlan& plan, const LoadOptions& options);

}  // namespace braid
