#include "cache/disk_ledger.h"

#include <utility>

namespace braid {

TransferId DiskLedger::start(Transfer transfer) {
  transfer.id = TransferId{transfers_++};
  pool_.hold(transfer.blocks, Holder::kDisk);
  stored_.insert(transfer.key.hash);
  running_[transfer.id] = {transfer.key.hash, transfer.blocks};
  return started_.emplace_back(std::move(transfer)).id;
}

std::vector<Transfer> DiskLedger::take_started() { return std::exchange(started_, {}); }

void DiskLedger::hear(const DiskNews& news) {
  if (news.listing) {
    stored_ = {news.listing->begin(), news.listing->end()};
    for (const auto& [id, transfer] : running_) stored_.insert(transfer.hash);
  }
  for (const DiskNews::Outcome& outcome : news.outcomes) {
    const Running& transfer = running_.at(outcome.id);
    if (!outcome.succeeded) stored_.erase(transfer.hash);
    pool_.release(transfer.blocks, Holder::kDisk);
    running_.erase(outcome.id);
  }
}

}  // namespace braid
