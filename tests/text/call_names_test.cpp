#include <gtest/gtest.h>

#include "text/reply/call_writer.h"

namespace braid {
namespace {

TEST(CallNames, EveryFormatHoldsTheNamesThatClientsUse) {
  for (const CallFormat& format : kCallFormats) {
    for (const char* name : {"f", "get_weather", "mcp__files__read-file", "browser.open", "functions.f", "2fa",
                             "Final Answer", "github/search", "ns:tool", "天気", "True", "call", "final", "json"})
      EXPECT_TRUE(can_call(name, format)) << name << " after " << format.open;
  }
}

TEST(CallNames, AFormatsOwnSignCutsANameShort) {
  EXPECT_FALSE(can_call("a(b", kPythonList));
  EXPECT_FALSE(can_call("a{b", kBraceCalls));
  EXPECT_FALSE(can_call("a[ARGS]b", kMistralCalls));
  EXPECT_TRUE(can_call("a(b{c", kJsonCalls));
}

}  // namespace
}  // namespace braid
