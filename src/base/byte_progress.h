// Shows a long transfer on standard error: a line that is redrawn on a terminal, else a new line every few seconds.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace braid {

class ByteProgress {
 public:
  // `start_bytes` were there before, and do not count towards the speed.
  ByteProgress(const std::string& title, std::uint64_t start_bytes, std::optional<std::uint64_t> total_bytes,
               bool visible);
  ByteProgress(const ByteProgress&) = delete;
  ByteProgress& operator=(const ByteProgress&) = delete;
  // Shows how far it came, and ends the line.
  ~ByteProgress();

  void update(std::uint64_t done_bytes);

 private:
  using Clock = std::chrono::steady_clock;

  void show(bool is_last) const;

  std::string title_;
  std::uint64_t start_bytes_;
  std::uint64_t done_bytes_;
  std::optional<std::uint64_t> total_bytes_;
  bool visible_;
  bool on_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_show_ = start_ + std::chrono::milliseconds(200);
};

}  // namespace braid
