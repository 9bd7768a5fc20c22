// Runs plans on the processor. It owns the weights, the threads, the activations and the bytes of the cache.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "braid/options.h"
#include "models/model.h"
#include "plan/arena_layout.h"
#include "plan/executor.h"

namespace braid {

class ModelExecutor final : public Executor {
 public:
  struct Options {
    int threads = 1;
    int max_batch_tokens = 0;
    std::int64_t block_count = 0;
  };

  // Loads the weights of `model` from `folder`, and maps the arena without touching it. Throws kBadCheckpoint.
  ModelExecutor(Model model, const std::filesystem::path& folder, const ArenaLayout& layout, const Options& options);
  ~ModelExecutor() override;

  void open(SequenceId sequence, const SamplingSettings& settings, std::span<const TokenId> prompt) override;
  void close(SequenceId sequence) override;
  StepResult run(const StepPlan& plan) override;

  // Backs the whole arena with memory and changes none of its contents. Any thread may call it, also during a step.
  void allocate_arena();
  std::string_view kernel_set_name() const;
};

}  // namespace braid
