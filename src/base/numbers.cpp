#include "base/numbers.h"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"

namespace braid {

std::string format_bytes(std::uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, amount >= 100 || amount == std::floor(amount) ? 0 : 1, kUnits[unit]);
}

std::uint64_t parse_bytes(std::string_view text) {
  double amount = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), amount, std::chars_format::fixed);
  std::string unit;
  for (const char letter : std::string_view(rest, end)) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  bool known = unit.empty() || unit == "b";
  if (const std::size_t power = known ? 0 : std::string_view(" kmgt").find(unit[0]); power >= 1 && power <= 4) {
    const std::string_view suffix = std::string_view(unit).substr(1);
    known = suffix.empty() || suffix == "i" || suffix == "ib" || suffix == "b";
    amount *= std::pow(suffix == "b" ? 1000.0 : 1024.0, static_cast<double>(power));
  }
  if (error != std::errc() || !known || !(amount >= 1 && amount < 0x1p60)) {
    fail(ErrorKind::kInvalidArgument, "expected a size such as 2GiB or 512MiB, found '{}'", printable(text));
  }
  return static_cast<std::uint64_t>(amount);
}

}  // namespace braid
