#include "api/model_host.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/hub/locate.h"
#include "checkpoint/hub/names.h"

namespace braid::api {
namespace {

// Before one more is loaded, idle ones make way down to this.
constexpr int kKeptModels = 2;

std::string usual_spelling(const std::string& name) {
  if (name.empty()) fail_field("model", "is required, since the server was started without one");
  const hub::ModelId id = hub::require_model_id(name);
  return id.repository + (id.revision == "main" ? "" : "@" + id.revision) + (id.gguf.empty() ? "" : ":" + id.gguf);
}

}  // namespace

ModelHost::ModelHost(Options options) : options_(std::move(options)) {
  if (options_.served_name.empty()) options_.served_name = options_.pinned;
  options_.serving.is_from_hub = !is_pinned();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

std::shared_ptr<const Claim> ModelHost::claim(const std::string& name) {
  const std::string source = is_pinned() ? options_.pinned : usual_spelling(name);
  const std::scoped_lock lock(mutex_);
  if (is_stopping_) fail(ErrorKind::kUnavailable, "the server is stopping");
  if (claims_ >= options_.max_claims)
    fail(ErrorKind::kUnavailable, "the queue is full: --max-queue allows {} unfinished requests", options_.max_claims);
  auto slot = std::ranges::find_if(slots_, [&](const Slot& each) { return !each.is_retired && each.source == source; });
  if (slot == slots_.end()) {
    slot = slots_.emplace(slots_.end());
    slot->source = source;
    ++news_;
    has_news_.notify_one();
  }
  slots_.splice(slots_.end(), slots_, slot);
  ++slot->claims;
  ++claims_;
  return std::make_shared<const Claim>(slot->model, [this, slot] {
    const std::scoped_lock held(mutex_);
    --claims_;
    --slot->claims;
    slot->last_use = Clock::now();
    if (!expiry_of(*slot)) return;
    ++news_;
    has_news_.notify_one();
  });
}

void ModelHost::reset() {
  const std::scoped_lock lock(mutex_);
  for (Slot& slot : slots_) slot.is_retired = true;
  ++news_;
  has_news_.notify_one();
}

std::vector<ModelHost::Listing> ModelHost::list() const {
  std::vector<Listing> listings;
  for (std::string& name : is_pinned() ? std::vector{options_.served_name} : hub::cached_models())
    listings.push_back({std::move(name)});
  const std::scoped_lock lock(mutex_);
  for (const Slot& slot : slots_) {
    if (slot.stage != Stage::kLoaded || slot.is_retired) continue;
    const ServedModel& model = slot.model.get();
    const auto known = std::ranges::find(listings, model.name, &Listing::name);
    (known == listings.end() ? listings.emplace_back(Listing{model.name}) : *known).context_tokens =
        model.engine().context_tokens();
  }
  return listings;
}

void ModelHost::visit_latest(const std::function<void(const ServedModel&)>& visit) const {
  const std::scoped_lock lock(mutex_);
  const auto slot = std::ranges::find(slots_.rbegin(), slots_.rend(), Stage::kLoaded, &Slot::stage);
  if (slot != slots_.rend()) visit(slot->model.get());
}

void ModelHost::stop() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  std::vector<std::shared_ptr<Engine>> engines;
  for (const Slot& slot : slots_) {
    if (slot.stage == Stage::kLoaded) engines.push_back(slot.model.get().loaded.engine);
  }
  lock.unlock();
  for (const std::shared_ptr<Engine>& engine : engines) engine->stop();
  const std::scoped_lock after_unloading(unloading_);
}

bool ModelHost::is_stopping() const {
  const std::scoped_lock lock(mutex_);
  return is_stopping_;
}

void ModelHost::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (!is_stopping_ && (unload_one(lock) || load_one(lock))) continue;
    Clock::time_point next = Clock::now() + std::chrono::hours(24);
    for (const Slot& slot : slots_) next = std::min(next, is_stopping_ ? next : expiry_of(slot).value_or(next));
    has_news_.wait_until(lock, stop, next, [this, heard = news_] { return news_ != heard; });
  }
}

std::optional<ModelHost::Clock::time_point> ModelHost::expiry_of(const Slot& slot) const {
  if (slot.claims > 0) return std::nullopt;
  if (slot.is_retired || slot.stage == Stage::kWaiting) return slot.last_use;
  if (is_pinned() || options_.idle_seconds < 0) return std::nullopt;
  return slot.last_use +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(options_.idle_seconds));
}

bool ModelHost::unload_one(std::unique_lock<std::mutex>& lock) {
  const bool is_crowded = std::ranges::count(slots_, Stage::kLoaded, &Slot::stage) > kKeptModels &&
                          std::ranges::count(slots_, Stage::kWaiting, &Slot::stage) > 0;
  const auto slot = std::ranges::find_if(slots_, [&](const Slot& each) {
    return each.claims == 0 && (is_crowded || expiry_of(each).value_or(Clock::time_point::max()) <= Clock::now());
  });
  if (slot == slots_.end()) return false;
  std::list<Slot> leaving;
  leaving.splice(leaving.end(), slots_, slot);
  std::unique_lock unloading(unloading_);
  lock.unlock();
  if (slot->stage == Stage::kLoaded) log(LogLevel::kInfo, "unloading {}", printable(slot->source, 400));
  leaving.clear();
  unloading.unlock();
  lock.lock();
  return true;
}

bool ModelHost::load_one(std::unique_lock<std::mutex>& lock) {
  const auto slot = std::ranges::find(slots_, Stage::kWaiting, &Slot::stage);
  if (slot == slots_.end()) return false;
  slot->stage = Stage::kLoading;
  ServingOptions serving = options_.serving;
  for (const Slot& other : slots_) {
    if (other.stage == Stage::kLoaded) serving.reserved_bytes += other.model.get().loaded.cache->size_bytes();
  }
  lock.unlock();
  // The stage changes before anybody hears of the result, so that what they ask next agrees with it.
  const auto end_as = [&](Stage stage) {
    const std::scoped_lock held(mutex_);
    slot->stage = stage;
    slot->is_retired |= stage == Stage::kFailed;
    slot->last_use = Clock::now();
  };
  slot->model.settle([&] {
    try {
      ServedModel model{is_pinned() ? options_.served_name : slot->source,
                        load_model(slot->source, options_.load, serving)};
      model.decisions = options_.decisions ? *options_.decisions : DecisionSettings::of_model(model.loaded.path);
      end_as(Stage::kLoaded);
      return model;
    } catch (...) {
      end_as(Stage::kFailed);
      throw;
    }
  });
  lock.lock();
  return true;
}

}  // namespace braid::api
