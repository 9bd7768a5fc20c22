#include "cli/generate/line_reader.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace braid::cli {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kChunkBytes = 64 * kKiB;
constexpr std::size_t kSignatureBytes = 4;
constexpr int kStopCheckMilliseconds = 50;

constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kOtherFormats = {{
    {"\xff\xfe\0\0"sv, "UTF-32"},
    {"\0\0\xfe\xff"sv, "UTF-32"},
    {"\x1f\x8b", "a gzip file"},
    {"\x28\xb5\x2f\xfd", "a zstd file"},
    {"PK\x03\x04", "a zip, Word or Excel file"},
    {"PAR1\x15", "a Parquet file"},
}};

bool is_line_end(char byte) { return byte == '\n' || byte == '\r'; }

// Ctrl-Z is the end mark that some Windows programs leave.
bool is_blank(std::string_view text) { return text.find_first_not_of(" \t\v\f\x1a") == std::string_view::npos; }

bool is_high_surrogate(char32_t unit) { return unit >= 0xd800 && unit < 0xdc00; }
bool is_low_surrogate(char32_t unit) { return unit >= 0xdc00 && unit < 0xe000; }

}  // namespace

LineReader::LineReader(const std::string& path)
    : name_(path == "-" ? "standard input" : printable(path, PATH_MAX)),
      descriptor_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail(ErrorKind::kSystem, "cannot read {}: {}", name_, errno_text(errno));
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) return;
  if (S_ISDIR(status.st_mode)) {
    close(descriptor_);
    fail(ErrorKind::kSystem, "cannot read {}: {}", name_, errno_text(EISDIR));
  }
  if (S_ISREG(status.st_mode)) start_offset_ = lseek(descriptor_, 0, SEEK_CUR);
}

LineReader::~LineReader() { close(descriptor_); }

void LineReader::rewind() {
  if (lseek(descriptor_, start_offset_.value(), SEEK_SET) < 0) {
    fail(ErrorKind::kSystem, "cannot read {}: {}", name_, errno_text(errno));
  }
  cursor_ = {};
}

std::optional<Line> LineReader::next(const std::stop_token& stop) {
  while (std::optional<Line> line = next_line(stop)) {
    // Any line may start with a BOM, in files that were joined.
    line->text.erase(0, line->text.size() - without_bom(line->text).size());
    if (line->too_long || !is_blank(line->text)) return line;
  }
  return std::nullopt;
}

std::optional<Line> LineReader::next_line(const std::stop_token& stop) {
  Line line{.number = cursor_.lines + 1};
  while (cursor_.taken_bytes < cursor_.decoded.size() || refill(stop)) {
    const std::string_view rest = std::string_view(cursor_.decoded).substr(cursor_.taken_bytes);
    if (std::exchange(cursor_.after_return, false) && rest.front() == '\n') {
      ++cursor_.taken_bytes;
      continue;
    }
    const std::string_view piece(rest.begin(), std::ranges::find_if(rest, is_line_end));
    line.too_long = line.too_long || line.text.size() + piece.size() > kMaxLineBytes;
    if (!line.too_long) line.text += piece;
    cursor_.taken_bytes += piece.size();
    if (piece.size() == rest.size()) continue;
    cursor_.after_return = rest[piece.size()] == '\r';
    ++cursor_.taken_bytes;
    ++cursor_.lines;
    return line;
  }
  if (!cursor_.at_end || line.text.empty()) return std::nullopt;
  return line;
}

// Replaces the decoded text, which has all been taken. False if there is no more.
bool LineReader::refill(const std::stop_token& stop) {
  cursor_.decoded.clear();
  cursor_.taken_bytes = 0;
  while (cursor_.decoded.empty()) {
    if (cursor_.at_end || !read_more(stop)) return false;
    if (!cursor_.encoding) {
      const std::string_view start = cursor_.undecoded;
      if (start.size() < kSignatureBytes && !cursor_.at_end && !start.ends_with('\n')) continue;
      cursor_.encoding = encoding_of(start);
    }
    if (cursor_.encoding == Encoding::kUtf8) {
      cursor_.decoded.swap(cursor_.undecoded);
    } else {
      decode_utf16();
    }
  }
  return true;
}

// Adds some bytes or finds the end, unless it is stopped first.
bool LineReader::read_more(const std::stop_token& stop) {
  std::array<char, kChunkBytes> chunk;
  while (!stop.stop_requested()) {
    pollfd wanted{.fd = descriptor_, .events = POLLIN};
    const int ready = poll(&wanted, 1, kStopCheckMilliseconds);
    if (ready == 0) continue;
    const ssize_t count = ready < 0 ? ready : read(descriptor_, chunk.data(), chunk.size());
    if (count >= 0) {
      cursor_.undecoded.append(chunk.data(), count);
      cursor_.at_end = count == 0;
      return true;
    }
    if (errno != EINTR && errno != EAGAIN) fail(ErrorKind::kSystem, "cannot read {}: {}", name_, errno_text(errno));
  }
  return false;
}

LineReader::Encoding LineReader::encoding_of(std::string_view start) const {
  for (const auto& [signature, format] : kOtherFormats) {
    if (start.starts_with(signature)) {
      fail(ErrorKind::kInvalidArgument, "{}: expected text or JSON Lines in UTF-8, found {}", name_, format);
    }
  }
  if (start.starts_with("\xff\xfe")) return Encoding::kUtf16Little;
  if (start.starts_with("\xfe\xff")) return Encoding::kUtf16Big;
  if (start.substr(0, kSignatureBytes).find('\0') != std::string_view::npos) {
    fail(ErrorKind::kInvalidArgument,
         "{}: expected text or JSON Lines in UTF-8, found binary data or UTF-16 without a byte order mark", name_);
  }
  return Encoding::kUtf8;
}

// Half a character stays undecoded until the rest comes. If none can, it becomes a byte that UTF-8 never has.
void LineReader::decode_utf16() {
  constexpr char kInvalidByte = '\xff';
  std::string_view bytes = cursor_.undecoded;
  const auto unit_at = [&](std::size_t index) -> char32_t {
    const auto first = static_cast<unsigned char>(bytes[2 * index]);
    const auto second = static_cast<unsigned char>(bytes[2 * index + 1]);
    return cursor_.encoding == Encoding::kUtf16Big ? first << 8 | second : second << 8 | first;
  };
  while (bytes.size() >= 2) {
    const char32_t unit = unit_at(0);
    if (is_high_surrogate(unit) && bytes.size() < 4) break;
    if (is_high_surrogate(unit) && is_low_surrogate(unit_at(1))) {
      append_utf8(cursor_.decoded, 0x10000 + ((unit - 0xd800) << 10) + (unit_at(1) - 0xdc00));
      bytes.remove_prefix(2);
    } else if (is_high_surrogate(unit) || is_low_surrogate(unit)) {
      cursor_.decoded += kInvalidByte;
    } else {
      append_utf8(cursor_.decoded, unit);
    }
    bytes.remove_prefix(2);
  }
  if (cursor_.at_end && !bytes.empty()) cursor_.decoded += kInvalidByte;
  cursor_.undecoded.erase(0, cursor_.undecoded.size() - bytes.size());
}

}  // namespace braid::cli
