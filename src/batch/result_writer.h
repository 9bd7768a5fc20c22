// Puts finished rows into the output, and counts them.
#pragma once

#include <vector>

#include "batch/progress.h"
#include "batch/result_table.h"
#include "batch/retry.h"
#include "batch/run_record.h"

namespace braid::batch {

class ResultWriter {
 public:
  // All outlive it. `kept` counts the rows that `output` has, with those of `retries`. `record` is null if the answers
  // carry none. A draft that `output` has begun is committed with the first answer, so failures alone replace nothing.
  // `table` is null for JSON Lines.
  ResultWriter(OutputFile& output, ResultTable* table, Retries& retries, const RunRecord* record, RowCounts kept)
      : output_(output),
        table_(table),
        retries_(retries),
        record_(record),
        counts_(kept),
        heading_(table != nullptr && output.kept_bytes() == 0 ? table->heading() : "") {}

  // The rows of `retries` come first.
  void write(const std::vector<RowResult>& results, Progress& progress);
  void finish();

  bool writes_records() const { return record_ != nullptr; }
  // Of the whole output.
  const RowCounts& counts() const { return counts_; }
  // By this run.
  std::int64_t written_rows() const { return written_rows_; }

 private:
  OutputFile& output_;
  ResultTable* table_;
  Retries& retries_;
  const RunRecord* record_;
  RowCounts counts_;
  std::string heading_;  // until it is written
  std::int64_t written_rows_ = 0;
  std::int64_t logged_errors_ = 0;
  bool is_interrupted_ = false;
};

}  // namespace braid::batch
