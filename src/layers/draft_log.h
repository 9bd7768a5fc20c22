// What a step's drafts feed to the fixed states, kept until it is known which of them were right.
#pragma once

#include <span>
#include <vector>

#include "device/device.h"

namespace braid {

// A replay reads it once, in the order in which the run wrote it.
class DraftLog {
 public:
  explicit DraftLog(Device& device) : device_(device) {}

  // Gives back its memory.
  void clear() {
    draft_rows_.clear();
    entries_.clear();
    next_entry_ = 0;
    device_.scratch().release_kept();
  }

  // Before a run.
  void expect(std::span<const Span> spans) {
    draft_rows_.clear();
    for (const Span& span : spans) {
      for (int row = span.certain_count(); row < span.token_count; ++row) draft_rows_.push_back(span.first_row + row);
    }
  }

  void write(Rows rows) {
    if (draft_rows_.empty()) return;
    const int count = static_cast<int>(draft_rows_.size());
    const Address memory = device_.scratch().keep(device_.bytes_of_rows(count, rows.width));
    device_.gather(rows, draft_rows_, entries_.emplace_back(device_.rows_at(memory, count, rows.width)));
  }

  // A row for each draft of the run, span after span.
  Rows read() { return entries_.at(next_entry_++); }

 private:
  Device& device_;
  std::vector<int> draft_rows_;
  std::vector<Rows> entries_;
  std::size_t next_entry_ = 0;
};

}  // namespace braid
