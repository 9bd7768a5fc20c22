// Puts the layers together: from a model's name to a running engine.
#pragma once

#include <memory>
#include <string>

#include "braid/options.h"
#include "engine/engine.h"
#include "plan/state.h"

namespace braid {

class ModelExecutor;

struct LoadedModel {
  std::unique_ptr<Engine> engine;
  ModelExecutor* executor = nullptr;  // the engine owns it
  LayerStates states;
};

// `model` is a folder or a hub id. Logs what it chose, at the info level.
LoadedModel load_model(const std::string& model, const LoadOptions& options);

}  // namespace braid
