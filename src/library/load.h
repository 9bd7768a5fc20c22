// Puts the layers together: from a model's name to a running engine.
#pragma once

#include <memory>
#include <string>

#include "braid/llm.h"
#include "engine/engine.h"

namespace braid {

class ModelExecutor;

struct LoadedModel {
  std::shared_ptr<Engine> engine;
  std::shared_ptr<Cache> cache;
  const ModelExecutor* executor = nullptr;  // the engine owns it
};

// `model` is a folder, a GGUF file or a hub id. Logs what it chose, at the info level.
LoadedModel load_model(const std::string& model, const LoadOptions& options);

}  // namespace braid
