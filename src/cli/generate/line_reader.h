// The lines of a file or a pipe, however they were saved: UTF-8 or UTF-16, with a BOM, ending in LF, CRLF or CR.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>

#include "base/numbers.h"

namespace braid::cli {

inline constexpr std::size_t kMaxLineBytes = 32 * kMiB;

struct Line {
  std::int64_t number = 0;  // from 1
  std::string text;         // not checked: what was broken in the file is invalid UTF-8 here
  bool too_long = false;    // `text` is then only its start
};

// It holds one line at a time. Failures throw, and name the file.
class LineReader {
 public:
  explicit LineReader(const std::string& path);  // "-" is standard input
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader();

  const std::string& name() const { return name_; }  // for messages
  int descriptor() const { return descriptor_; }

  // The next line that is not blank, as soon as it is whole. Nothing at the end, or if `stop` ends the wait for one.
  std::optional<Line> next(const std::stop_token& stop = {});

  bool can_rewind() const { return start_offset_.has_value(); }
  void rewind();

 private:
  enum class Encoding { kUtf8, kUtf16Little, kUtf16Big };

  struct Cursor {
    std::optional<Encoding> encoding;
    std::string undecoded;
    std::string decoded;
    std::size_t taken_bytes = 0;  // of `decoded`
    std::int64_t lines = 0;
    bool after_return = false;  // a line feed now belongs to the last line's end
    bool at_end = false;
  };

  std::optional<Line> next_line(const std::stop_token& stop);
  bool refill(const std::stop_token& stop);
  bool read_more(const std::stop_token& stop);
  Encoding encoding_of(std::string_view start) const;
  void decode_utf16();

  std::string name_;
  int descriptor_;
  std::optional<off_t> start_offset_;
  Cursor cursor_;
};

}  // namespace braid::cli
