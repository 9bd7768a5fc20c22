#include "load/model_host.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/heap.h"
#include "base/interrupt.h"
#include "base/log.h"
#include "checkpoint/hub/locate.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/settings.h"
#include "load/devices.h"

namespace braid {
namespace {

// Before one more is loaded, idle ones make way down to this.
constexpr int kKeptModels = 2;
// With so many loads under way, a model that has not been downloaded is refused.
constexpr int kMaxDownloads = 16;
// /health tries a failed load again no sooner.
constexpr std::chrono::seconds kRetryPause{1};
constexpr const char* kReloadFailed = "the model could not be loaded again; the server's log says why";

std::string usual_spelling(const std::string& name) {
  if (name.empty()) fail_field("model", "is required, since the server was started without one");
  return hub::to_string(hub::require_model_id(name));
}

bool is_downloaded(const std::string& source) {
  return std::ranges::binary_search(hub::cached_models(), source.substr(0, source.find_first_of("@:")));
}

// Changes when a model's files do. `path` is a folder or a file.
std::string stamp_of(const std::filesystem::path& path) {
  std::error_code ignored;
  std::set<std::filesystem::path> files(std::filesystem::directory_iterator(path, ignored), {});
  files.insert(path);
  std::string stamp;
  for (const std::filesystem::path& file : files) {
    stamp += fmt::format("{} {} {}\n", file.string(), std::filesystem::file_size(file, ignored),
                         std::filesystem::last_write_time(file, ignored).time_since_epoch().count());
  }
  return stamp;
}

// Of each path in the cache of downloads, only the file's name is left.
std::string without_folders(std::string message) {
  const std::string root = hub::Settings::from_environment().cache.string();
  for (std::size_t start = 0; !root.empty() && (start = message.find(root, start)) != std::string::npos;) {
    const std::size_t end = std::min(message.find_first_of(" \n", start + root.size()), message.size());
    const std::size_t slash = message.rfind('/', end - 1);
    message.replace(start,
                    (slash != std::string::npos && slash >= start + root.size() ? slash : start + root.size()) - start,
                    "...");
    start += 3;
  }
  return message;
}

}  // namespace

ModelHost::ModelHost(Options options) : options_(std::move(options)) {
  if (options_.served_name.empty()) options_.served_name = options_.pinned;
  options_.serving.is_from_hub = !is_pinned();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

// Loaders look at all slots, so each is joined before any slot goes.
ModelHost::~ModelHost() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  thread_ = {};
  for (Slot& slot : slots_) slot.loader = {};
}

std::shared_ptr<const ModelClaim> ModelHost::claim(const std::string& name) {
  const std::string source = is_pinned() ? options_.pinned : usual_spelling(name);
  const std::scoped_lock lock(mutex_);
  check_room();
  const auto slot = slot_for(source);
  auto claim = std::make_shared<const ModelClaim>(slot->model, slot->resets, [this, slot] {
    const std::scoped_lock held(mutex_);
    --claims_;
    --slot->claims;
    slot->last_use = Clock::now();
    if (expiry_of(*slot)) announce();
  });
  slots_.splice(slots_.end(), slots_, slot);
  ++slot->claims;
  ++claims_;
  return claim;
}

void ModelHost::check_room() const {
  if (is_stopping_) fail(ErrorKind::kUnavailable, "the server is stopping");
  if (claims_ >= options_.max_claims)
    fail(ErrorKind::kUnavailable, "the queue is full: --max-queue allows {} unfinished requests", options_.max_claims);
}

// Makes one if need be.
ModelHost::Slots::iterator ModelHost::slot_for(const std::string& source) {
  auto slot = std::ranges::find_if(slots_, [&](const Slot& each) { return !each.is_retired && each.source == source; });
  if (slot != slots_.end()) {
    const bool is_loaded = slot->stage == Stage::kLoaded;
    slot->is_retired =
        is_loaded && ((slot->resets > 0 && slot->claims == 0) || slot->model.get().engine().stats().is_broken);
    if (!slot->is_retired) return slot;
  }
  const auto loads = std::ranges::count_if(slots_, [](const Slot& each) { return each.stage <= Stage::kLoading; });
  if (loads >= kMaxDownloads && !is_pinned() && !is_downloaded(source))
    fail(ErrorKind::kUnavailable, "{} models are being downloaded, which is the most", loads);
  announce();
  Slots made(1);
  made.front().source = source;
  slots_.splice(slots_.end(), made);
  return std::prev(slots_.end());
}

void ModelHost::announce() {
  ++news_;
  has_news_.notify_all();
}

// A model that is in use is not loaded a second time, since there may be no memory for both.
void ModelHost::reset() {
  const std::scoped_lock lock(mutex_);
  for (Slot& slot : slots_) slot.resets += slot.stage == Stage::kLoaded ? 1 : 0;
  announce();
}

void ModelHost::check_health() {
  const std::scoped_lock lock(mutex_);
  check_room();
  for (const Slot& slot : slots_) {
    if (slot.stage != Stage::kLoaded || slot.is_retired) continue;
    if (const EngineStats stats = slot.model.get().engine().stats();
        stats.waiting + stats.running >= kMaxQueuedSequences)
      fail(ErrorKind::kUnavailable, "the queue is full");
  }
  if (!is_pinned()) return;
  const bool is_loaded = std::ranges::any_of(slots_, [](const Slot& slot) {
    return slot.stage == Stage::kLoaded && !slot.is_retired && (slot.resets == 0 || slot.claims > 0);
  });
  if (is_loaded && slot_for(options_.pinned)->stage == Stage::kLoaded) return;
  if (!is_loaded && !failed_at_ && stamp_of(pinned_path_) == pinned_stamp_) return;
  if (!failed_at_ || Clock::now() >= *failed_at_ + kRetryPause) slot_for(options_.pinned);
  throw Error(ErrorKind::kUnavailable, failed_at_ ? kReloadFailed : "the model is being loaded again");
}

std::vector<ModelHost::Listing> ModelHost::list() const {
  std::vector<Listing> listings;
  for (std::string& name : is_pinned() ? std::vector{options_.served_name} : hub::cached_models())
    listings.push_back({std::move(name)});
  const std::scoped_lock lock(mutex_);
  for (const Slot& slot : slots_) {
    if (slot.stage != Stage::kLoaded || slot.is_retired || (slot.resets > 0 && slot.claims == 0)) continue;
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

FiguresByModel ModelHost::figures() const {
  const std::scoped_lock lock(mutex_);
  FiguresByModel models = past_;
  for (const Slot& slot : slots_) {
    if (slot.stage == Stage::kLoaded) models[slot.model.get().name].add(slot.model.get().engine());
  }
  return models;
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
    if (!is_stopping_ && (unload_one(lock) || start_one(lock))) continue;
    Clock::time_point next = Clock::now() + std::chrono::hours(24);
    for (const Slot& slot : slots_) next = std::min(next, is_stopping_ ? next : expiry_of(slot).value_or(next));
    has_news_.wait_until(lock, stop, next, [this, heard = news_] { return news_ != heard; });
  }
}

std::optional<ModelHost::Clock::time_point> ModelHost::expiry_of(const Slot& slot) const {
  if (slot.claims > 0 || slot.stage == Stage::kLoading) return std::nullopt;
  if (slot.is_retired || slot.resets > 0 || (slot.stage == Stage::kWaiting && !is_pinned())) return slot.last_use;
  if (is_pinned() || options_.idle_seconds < 0) return std::nullopt;
  return slot.last_use +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(options_.idle_seconds));
}

bool ModelHost::is_due_to_leave(const Slot& slot) const {
  // On a card, an idle model's cache would push the next one's layers off.
  const int kept_models = parse_device(options_.load.device) ? 0 : kKeptModels;
  const bool is_in_the_way = turn_seekers_ > 0 && slot.claims == 0 && slot.stage == Stage::kLoaded &&
                             std::ranges::count(slots_, Stage::kLoaded, &Slot::stage) > kept_models;
  return is_in_the_way || expiry_of(slot).value_or(Clock::time_point::max()) <= Clock::now();
}

bool ModelHost::unload_one(std::unique_lock<std::mutex>& lock) {
  const auto slot = std::ranges::find_if(slots_, [&](const Slot& each) { return is_due_to_leave(each); });
  if (slot == slots_.end()) return false;
  if (slot->stage == Stage::kLoaded) past_.at(slot->model.get().name).add_counters(slot->model.get().engine().stats());
  Slots leaving;
  leaving.splice(leaving.end(), slots_, slot);
  is_unloading_ = true;
  std::unique_lock unloading(unloading_);
  lock.unlock();
  if (slot->stage == Stage::kLoaded) log(LogLevel::kInfo, "unloading {}", printable(slot->source, 400));
  leaving.clear();
  trim_heap();
  unloading.unlock();
  lock.lock();
  is_unloading_ = false;
  announce();
  return true;
}

// A thread inherits its starter's priority, and an engine's threads that of its loader. So no request's thread does
// this.
bool ModelHost::start_one(std::unique_lock<std::mutex>& lock) {
  const auto found = std::ranges::find(slots_, Stage::kWaiting, &Slot::stage);
  if (found == slots_.end()) return false;
  Slot& slot = *found;
  slot.stage = Stage::kLoading;
  try {
    slot.loader = std::jthread([this, &slot] { slot.model.settle([&] { return load(slot); }); });
  } catch (const std::exception&) {
    lock.unlock();
    slot.model.settle([&]() -> ServedModel { fail_load(slot); });
    lock.lock();
  }
  return true;
}

// The stage changes before anybody hears of the result, so that what they ask next agrees with it.
ServedModel ModelHost::load(Slot& slot) try {
  const InterruptScope scope([&] { return abandon_if_unwanted(slot); });
  ServingOptions serving = options_.serving;
  serving.take_turn = [&] { return take_turn(slot); };
  serving.yield_turn = [&] { yield_turn(slot); };
  ServedModel model{is_pinned() ? options_.served_name : slot.source, load_model(slot.source, options_.load, serving)};
  model.decisions = options_.decisions ? *options_.decisions : DecisionSettings::of_model(model.loaded.path);
  std::string stamp = stamp_of(model.loaded.path);
  const std::scoped_lock lock(mutex_);
  past_.try_emplace(model.name);
  if (is_pinned()) pinned_path_ = model.loaded.path;
  pinned_stamp_ = std::move(stamp);
  failed_at_.reset();
  slot.stage = Stage::kLoaded;
  slot.last_use = Clock::now();
  if (turn_ == &slot) turn_ = nullptr;
  announce();
  return model;
} catch (...) {
  fail_load(slot);
}

bool ModelHost::abandon_if_unwanted(Slot& slot) {
  const std::scoped_lock lock(mutex_);
  slot.is_retired = is_stopping_ || (slot.claims == 0 && !is_pinned());
  return slot.is_retired;
}

// Models that are due to leave go first, since they hold memory and their disk cache.
std::uint64_t ModelHost::take_turn(const Slot& slot) {
  std::unique_lock lock(mutex_);
  ++turn_seekers_;
  announce();
  const auto is_free = [&] {
    return turn_ == nullptr && !is_unloading_ &&
           std::ranges::none_of(slots_, [&](const Slot& each) { return is_due_to_leave(each); });
  };
  bool is_wanted = true;
  while (is_wanted && !has_news_.wait_for(lock, std::chrono::milliseconds(50), is_free)) {
    lock.unlock();
    is_wanted = !is_interrupted();
    lock.lock();
  }
  --turn_seekers_;
  if (!is_wanted) throw Interrupted{};
  turn_ = &slot;
  std::uint64_t reserved_bytes = 0;
  for (const Slot& other : slots_) {
    if (other.stage == Stage::kLoaded) reserved_bytes += other.model.get().loaded.unclaimed_bytes;
  }
  return reserved_bytes;
}

void ModelHost::yield_turn(const Slot& slot) {
  const std::scoped_lock lock(mutex_);
  if (turn_ == &slot) turn_ = nullptr;
  announce();
}

// Called while the failure is being handled. Throws what the model's requests may know of it.
void ModelHost::fail_load(Slot& slot) {
  yield_turn(slot);
  std::unique_lock lock(mutex_);
  const bool was_abandoned = std::exchange(slot.is_retired, true);
  const bool was_loaded = past_.contains(is_pinned() ? options_.served_name : slot.source);
  slot.stage = Stage::kFailed;
  slot.last_use = Clock::now();
  failed_at_ = slot.last_use;
  announce();
  lock.unlock();
  if (was_abandoned) {
    log(LogLevel::kInfo, "nobody waits for {} any more, so it is not loaded", printable(slot.source, 400));
    fail(ErrorKind::kUnavailable, "the server is stopping");
  }
  if (is_pinned() && !was_loaded) throw;  // to whoever named it
  try {
    throw;
  } catch (const std::exception& failure) {
    log(LogLevel::kError, "{} cannot be loaded: {}", printable(slot.source, 400), printable(failure.what(), 1000));
    const auto* error = dynamic_cast<const Error*>(&failure);
    if (was_loaded) throw Error(ErrorKind::kUnavailable, kReloadFailed);
    if (error == nullptr || error->kind() == ErrorKind::kSystem)
      fail(ErrorKind::kUnavailable, "the model could not be loaded; the server's log says why");
    throw Error(error->kind(), without_folders(error->what()), error->field());
  }
}

}  // namespace braid
