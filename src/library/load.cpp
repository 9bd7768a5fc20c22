#include "library/load.h"

#include <atomic>
#include <chrono>
#include <mutex>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "checkpoint/hub/locate.h"
#include "checkpoint/match.h"
#include "checkpoint/safetensors.h"
#include "executor/model_executor.h"
#include "library/memory_plan.h"
#include "models/registry.h"

namespace braid {
namespace {

class ArenaCache final : public Cache {
 public:
  ArenaCache(std::shared_ptr<const Mapping> arena, std::vector<LayerInfo> layers)
      : arena_(std::move(arena)), layers_(std::move(layers)) {}

  void early_initialization() override {
    const std::scoped_lock lock(mutex_);
    if (initialized_) return;
    // Running out half way would have the system kill the process, with no message.
    if (const std::uint64_t available = available_memory_bytes(); size_bytes() > available) {
      fail(ErrorKind::kSystem, "cannot allocate a cache of {}: {} of memory is available; lower --cache-memory",
           format_bytes(size_bytes()), format_bytes(available));
    }
    arena_->populate();
    initialized_ = true;
  }

  bool is_initialized() const override { return initialized_; }
  const std::vector<LayerInfo>& layers() const override { return layers_; }
  std::uint64_t size_bytes() const override { return arena_->size_bytes(); }

 private:
  std::shared_ptr<const Mapping> arena_;
  std::vector<LayerInfo> layers_;
  std::mutex mutex_;
  std::atomic<bool> initialized_ = false;
};

void check_fit(const MemoryPlan& plan, const LoadOptions& options, std::uint64_t available_bytes) {
  if (plan.weight_bytes > available_bytes) {
    fail(ErrorKind::kSystem, "the weights take {} as {}, and {} of memory is available",
         format_bytes(plan.weight_bytes), describe_weights(options.dtype), format_bytes(available_bytes));
  }
  if (plan.longest_request() < 2) {
    fail(ErrorKind::kInvalidArgument, "--cache-memory is {}, and {}",
         format_bytes(options.cache_memory_bytes.value_or(0)), plan.describe_capacity());
  }
  if (plan.weight_bytes + plan.arena_bytes() > available_bytes) {
    log(LogLevel::kWarning, "the weights and a full cache take {}, and {} of memory is available; lower --cache-memory",
        format_bytes(plan.weight_bytes + plan.arena_bytes()), format_bytes(available_bytes));
  }
}

}  // namespace

LoadedModel load_model(const std::string& name, const LoadOptions& options) {
  const kernels::KernelSet kernel_set = kernels::choose_kernel_set();
  const std::uint64_t available_bytes = available_memory_bytes();
  {
    // What the config alone rules out is not worth a download.
    Model preview = describe_model(Config::read(hub::locate(name, hub::Need::kConfig) / "config.json"), options.dtype);
    plan_memory(preview, nullptr, options, available_bytes);
  }
  const std::filesystem::path folder = hub::locate(name, hub::Need::kModel);
  const auto start = std::chrono::steady_clock::now();
  Model model = describe_model(Config::read(folder / "config.json"), options.dtype);
  const Checkpoint checkpoint = open_safetensors(folder);
  model.adopt_head(checkpoint);
  match_tensors(model.list_weights(), checkpoint);
  const MemoryPlan plan = plan_memory(model, &checkpoint, options, available_bytes);
  check_fit(plan, options, available_bytes);

  const Tokenizer tokenizer = Tokenizer::load(folder);
  EngineParts parts{.tokenizer = tokenizer,
                    .chat_format = ChatFormat::load(folder),
.defaults = read_generation_defaults(folder, model.eos_tokens, tokenizer),
                    .layout = plan.layout,
                    .block_count = plan.block_count,
                    .vocab_size = model.vocab_size(),
                    .max_model_len = plan.max_model_len,
                    .max_batch_tokens = plan.max_batch_tokens};
  std::vector<LayerInfo> layers = describe_layers(model);
  log(LogLevel::kInfo, "loading {}: {}, {} layers; weights are {}, {}{}", printable(name, 400), model.type,
      layers.size(), describe_weights(options.dtype), format_bytes(plan.weight_bytes),
      options.dtype == DType::kAuto ? " (--dtype bfloat16 keeps them as they are)" : "");

  auto executor = std::make_unique<ModelExecutor>(
      std::move(model), checkpoint,
      ModelExecutor::Options{options.dtype, kernel_set, plan.threads, plan.max_batch_tokens, plan.block_count});
  const Mapping& arena = executor->arena();
  parts.executor = std::move(executor);
  LoadedModel loaded{std::make_shared<Engine>(std::move(parts))};
  loaded.cache = std::make_shared<ArenaCache>(std::shared_ptr<const Mapping>(loaded.engine, &arena), std::move(layers));
  if (options.preallocate) loaded.cache->early_initialization();

  log(LogLevel::kInfo, "the cache has {}{}, and {}", format_bytes(plan.arena_bytes()),
      options.preallocate ? ", all allocated" : "", plan.describe_capacity());
  log(LogLevel::kInfo, "loaded in {:.1f} s; {} kernels, threads: {}",
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), kernel_set.name, plan.threads);
  return loaded;
}

}  // namespace braid
