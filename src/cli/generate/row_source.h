// The rows of a run, one at a time: the command line's prompts and then the input's lines, or the built-in questions.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "cli/generate.h"
#include "cli/generate/line_reader.h"

namespace braid::cli {

struct Row {
  enum class Kind { kPlain, kJson, kTooLong };

  Kind kind = Kind::kPlain;
  std::string text;
  std::int64_t line = 0;  // 0 if it is not from the input
};

class RowSource {
 public:
  // Opens the input. A regular file is read through once, to count its rows and to refuse a wrong format early.
  // `command` must outlive it.
  explicit RowSource(const GenerateCommand& command);

  // How many rows there are. Unknown for a pipe.
  std::optional<std::int64_t> count() const { return count_; }
  // The open input, if there is one.
  std::optional<int> descriptor() const;

  // Nothing at the end, or if `stop` ends the wait for a line. Throws if the input as a whole cannot be read.
  std::optional<Row> next(const std::stop_token& stop = {});

 private:
  std::optional<Row> next_line(const std::stop_token& stop);
  InputFormat format_of(const std::string& first_line) const;

  const GenerateCommand& command_;
  std::optional<LineReader> input_;
  InputFormat format_;
  std::optional<std::int64_t> count_;
  std::int64_t taken_ = 0;
};

}  // namespace braid::cli
