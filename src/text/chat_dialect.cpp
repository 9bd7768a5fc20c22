#include "text/chat_dialect.h"

#include <fmt/ranges.h>

#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"

namespace braid {
namespace {

constexpr std::array<std::string_view, 6> kEfforts{"minimal", "low", "medium", "high", "xhigh", "max"};

Json chat_of(std::initializer_list<const char*> roles) {
  Json messages = Json::array();
  for (const char* role : roles)
    messages.push_back({{"role", role}, {"content", fmt::format("{}{}", role, messages.size())}});
  return {{"messages", std::move(messages)}};
}

}  // namespace

std::string_view ChatDialect::nearest_effort(std::string_view effort) const {
  const auto* const wanted = std::ranges::find(kEfforts, effort);
  if (wanted == kEfforts.end())
    fail_field("reasoning_effort", "must be none, {}, found \"{}\"", fmt::join(kEfforts, ", "), printable(effort));
  const auto* const taken = std::find_first_of(wanted, kEfforts.end(), efforts.begin(), efforts.end());
  return taken != kEfforts.end() ? *taken : efforts.empty() ? *wanted : efforts.back();
}

ChatDialect learn_dialect(std::string_view source,
                          const std::function<std::optional<std::string>(const Json&)>& render) {
  ChatDialect dialect{.thinks = contains(source, kThinkOpen) || contains(source, kThinkClose),
                      .reads_reasoning = contains(source, "reasoning_content"),
                      .call_syntax = contains(source, "<function=") && contains(source, kCallOpen) ? CallSyntax::kTags
                                                                                                   : CallSyntax::kJson};
  const auto shows = [&](const Json& chat, std::string_view text) { return contains(render(chat).value_or(""), text); };
  if (!shows(chat_of({"user"}), "user0")) return dialect;
  dialect.takes_system = shows(chat_of({"system", "user"}), "system0");
  dialect.takes_late_system =
      dialect.takes_system && shows(chat_of({"system", "user", "assistant", "system", "user"}), "system3");
  if (!contains(source, "reasoning_effort")) return dialect;
  for (const std::string_view effort : kEfforts) {
    Json chat = chat_of({"user"});
    chat["reasoning_effort"] = effort;
    if (render(chat)) dialect.efforts.push_back(effort);
  }
  return dialect;
}

}  // namespace braid
