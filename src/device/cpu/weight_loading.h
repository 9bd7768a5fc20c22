// Brings a model's weights to the host: into memory, or into a store that reads them on demand.
#pragma once

#include <memory>

#include "device/cpu/packing.h"

namespace braid::cpu {

// Gives each weight its address. It returns the memory of the resident ones, and the store lasts as long.
std::shared_ptr<const Mapping> load_weights(const WeightList& weights, const Checkpoint& checkpoint,
                                            const WeightLoading& loading, const Workspace& workspace);

}  // namespace braid::cpu
