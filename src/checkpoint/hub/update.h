// Brings a model from the hub into the cache, unless its config or its headers rule it out.
#pragma once

#include "checkpoint/hub/locate.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/settings.h"

namespace braid::hub {

// What the cache already holds for the name.
enum class Held { kNothing, kConfig, kModel };

ModelFiles update_model(const Settings& settings, const ModelId& id, Need need, const Wishes& wishes, Held held);

// A FileOpener for a folder of which only the config is needed or known.
inline std::shared_ptr<const InputFile> open_nothing(const std::filesystem::path& /*path*/) { return nullptr; }

}  // namespace braid::hub
