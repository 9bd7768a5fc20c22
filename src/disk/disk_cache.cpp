#include "disk/disk_cache.h"

#include <openssl/sha.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"

namespace braid {
namespace {

namespace fs = std::filesystem;

constexpr int kLeastRunTokens = 256;

int run_tokens_of(const ArenaLayout& layout) {
  int unit = 1;
  for (const StateGroup& group : layout.groups) {
    if (group.retention == Retention::kEveryToken) unit = std::lcm(unit, group.tokens_per_page);
  }
  return round_up(kLeastRunTokens, unit);
}

// One link of the chain that names the files: first the salt, and then each run of tokens. It is SHA-256, so that no
// tenant can make up tokens that lead to another's files.
Digest extend(const Digest& before, std::span<const std::byte> more) {
  std::vector<std::uint8_t> bytes(before.size() + more.size());
  std::ranges::copy(more, reinterpret_cast<std::byte*>(std::ranges::copy(before, bytes.data()).out));
  Digest digest;
  SHA256(bytes.data(), bytes.size(), digest.data());
  return digest;
}

void touch(const fs::path& path, DiskFolder::Time time) {
  std::error_code ignored;
  fs::last_write_time(path, time, ignored);
}

}  // namespace

DiskCache::DiskCache(Options options)
    : options_(std::move(options)),
      run_tokens_(run_tokens_of(options_.layout)),
      folder_(options_.folder, options_.limit_bytes, options_.fingerprint),
      news_{folder_.take_listing()},
      thread_([this] { run(); }) {}

void DiskCache::start(Transfer transfer) {
  Job job{std::move(transfer)};
  const std::uint64_t block_bytes = options_.layout.block_bytes;
  for (int group = 0; group < std::ssize(job.transfer.blocks); ++group) {
    if (job.transfer.direction == Transfer::Direction::kRead || !has_partial_page(job.transfer, group)) continue;
    job.last_pages.resize((group + 1) * block_bytes);
    options_.arena->read(offset_of(job.transfer.blocks[group].back()), std::span(job.last_pages).last(block_bytes));
  }
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  has_job_.notify_one();
}

DiskNews DiskCache::take_news() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(news_, {});
}

void DiskCache::stop() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
    has_job_.notify_one();
  }
  thread_.join();
  stopped_at_ = DiskFolder::Time::clock::now();
  last_time_ = stopped_at_ + DiskFolder::kLongestLead;
}

void DiskCache::write_last(const Transfer& transfer) {
  Job job{transfer};
  // The first is the most valuable, so it must count as the last used.
  last_time_ = std::max(stopped_at_, last_time_ - std::chrono::microseconds(1));
  write(parts_of(job), last_time_, stopped_at_);
}

void DiskCache::run() {
  while (true) {
    std::unique_lock lock(mutex_);
    has_job_.wait(lock, [this] { return !jobs_.empty() || is_stopping_; });
    if (jobs_.empty()) return;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();

    const std::vector<Part> parts = parts_of(job);
    const bool is_write = job.transfer.direction == Transfer::Direction::kWrite;
    const DiskFolder::Time now = DiskFolder::Time::clock::now();
    const bool succeeded = is_write ? write(parts, now, now) : read(parts);

    lock.lock();
    if (auto listing = folder_.take_listing()) news_.listing = std::move(listing);
    if (news_.listing && succeeded) news_.listing->push_back(job.transfer.key.hash);
    news_.outcomes.push_back({job.transfer.id, succeeded});
    lock.unlock();
    listener_();
  }
}

std::uint64_t DiskCache::offset_of(BlockId block) const {
  return static_cast<std::uint64_t>(block) * options_.layout.block_bytes;
}

bool DiskCache::has_partial_page(const Transfer& transfer, int group) const {
  const StateGroup& shape = options_.layout.groups[group];
  return shape.retention != Retention::kFixed && transfer.key.tokens % shape.tokens_per_page != 0;
}

// The files of a transfer, with the blocks of each: one for each whole run of pages, and last the entry's own.
std::vector<DiskCache::Part> DiskCache::parts_of(Job& job) const {
  const Transfer& transfer = job.transfer;
  std::vector<Part> parts;
  Digest digest = extend({}, std::as_bytes(std::span(transfer.salt)));
  for (int begin = 0; begin <= transfer.key.tokens; begin += run_tokens_) {
    const int end = std::min(begin + run_tokens_, transfer.key.tokens);
    const bool is_last = end - begin < run_tokens_;
    digest = extend(digest, std::as_bytes(std::span(transfer.tokens).subspan(begin, end - begin)));
    Part part{is_last ? folder_.entry_path(transfer.key) : folder_.pages_path(digest), digest};
    for (int group = 0; group < std::ssize(transfer.blocks); ++group) {
      const StateGroup& shape = options_.layout.groups[group];
      const bool is_snapshot = shape.retention != Retention::kEveryToken;
      if (is_snapshot && !is_last) continue;
      for (std::int64_t index = is_snapshot ? 0 : shape.blocks_for(begin); index < shape.blocks_between(end, end);
           ++index) {
        const bool is_present = !is_snapshot && index < transfer.present_tokens / shape.tokens_per_page;
        part.blocks.push_back(is_present ? Place() : Place{transfer.blocks[group][index]});
      }
      if (is_last && !job.last_pages.empty() && has_partial_page(transfer, group))
        part.blocks.back().copy = &job.last_pages[group * options_.layout.block_bytes];
    }
    if (is_last || !part.blocks.empty()) parts.push_back(std::move(part));
  }
  return parts;
}

StateFile DiskCache::file_of(const Part& part) const {
  return {part.path, options_.fingerprint, part.digest, options_.layout.block_bytes, part.blocks.size()};
}

bool DiskCache::write(const std::vector<Part>& parts, DiskFolder::Time now, DiskFolder::Time kept_since) try {
  std::error_code gone;
  std::vector<const Part*> missing;
  std::vector<std::uint64_t> sizes;
  for (const Part& part : parts) {
    if (file_of(part).is_there()) {
      const DiskFolder::Time used = fs::last_write_time(part.path, gone);
      if (used < now || used > DiskFolder::Time::clock::now() + DiskFolder::kLongestLead) touch(part.path, now);
    } else {
      missing.push_back(&part);
      sizes.push_back(file_of(part).size_bytes());
    }
  }
  if (!folder_.make_room(sizes, kept_since)) return false;
  DiskFolder::create(options_.folder);  // the user may have removed it
  for (const Part* part : missing) {
    file_of(*part).write([&](std::size_t index, std::span<std::byte> bytes) {
      const Place& place = part->blocks[index];
      if (place.copy == nullptr) return options_.arena->read(offset_of(place.block.value()), bytes);
      std::copy_n(place.copy, bytes.size(), bytes.data());
    });
    touch(part->path, now);
    has_warned_ = false;
  }
  return true;
} catch (const std::exception& error) {
  if (!std::exchange(has_warned_, true)) log(LogLevel::kWarning, "the disk cache loses entries: {}", error.what());
  return false;
}

// All that cannot be read is removed, so that it is written afresh.
bool DiskCache::read(const std::vector<Part>& parts) const {
  const DiskFolder::Time now = DiskFolder::Time::clock::now();
  std::error_code ignored;
  bool is_whole = true;
  for (const Part& part : parts) {
    const auto take = [&](std::size_t index, std::span<const std::byte> bytes) {
      if (const std::optional<BlockId> block = part.blocks[index].block)
        options_.arena->write(offset_of(*block), bytes);
    };
    const auto is_wanted = [](const Place& place) { return place.block.has_value(); };
    if (std::ranges::none_of(part.blocks, is_wanted) || file_of(part).read(take)) {
      touch(part.path, now);
      continue;
    }
    is_whole = false;
    if (fs::remove(part.path, ignored)) log(LogLevel::kWarning, "{} was damaged, and is removed", part.path.string());
  }
  if (!is_whole) fs::remove(parts.back().path, ignored);
  return is_whole;
}

}  // namespace braid
