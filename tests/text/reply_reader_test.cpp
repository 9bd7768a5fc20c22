#include "text/reply/reply_reader.h"

#include <gtest/gtest.h>

#include <random>

#include "base/utf8.h"
#include "support/files.h"

namespace braid::test {
namespace {

// In this vocabulary a byte's id is its value.
const Tokenizer& tokenizer() {
  static const Tokenizer kTokenizer = Tokenizer::load(fixture("models/llama"));
  return kTokenizer;
}

std::vector<std::string> stream(std::string_view bytes, const std::vector<std::string>& stops = {}) {
  const ReplyRules rules;
  ReplyReader reader(tokenizer(), rules, stops);
  std::vector<std::string> parts;
  Pieces pieces;
  const auto keep = [&] { parts.push_back(pieces.empty() ? "" : std::exchange(pieces, {}).front().text); };
  for (const char byte : bytes) {
    if (reader.parser().is_stopped()) break;
    reader.push(static_cast<unsigned char>(byte), pieces);
    keep();
  }
  reader.finish(Ending::kFinished, pieces);
  keep();
  return parts;
}

using Parts = std::vector<std::string>;

TEST(ReplyReader, ACharacterComesOutWhenItIsWhole) {
  EXPECT_EQ(stream("🙂"), (Parts{"", "", "", "🙂", ""}));
  EXPECT_EQ(stream("\xf0\x9f\x99"), (Parts{"", "", "", "\ufffd"}));
  EXPECT_EQ(stream("\x80z"), (Parts{"\ufffd", "z", ""}));
}

TEST(ReplyReader, HalfAStopStringIsHeldBackAndFlushedAtTheEnd) {
  EXPECT_EQ(stream("xab", {"abc"}), (Parts{"x", "", "", "ab"}));
  EXPECT_EQ(stream("aabcz", {"abc"}), (Parts{"", "a", "", "", ""}));
}

TEST(ReplyReader, ThePartsAreValidAndAddUpToTheWholeText) {
  constexpr std::string_view kBytes = "ab\xc3\xa9\xf0\x9f\x80";
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string bytes, joined;
    while (random() % 16 != 0) bytes += kBytes[random() % kBytes.size()];
    const std::string stop = std::array{"aab", "abab", "é", "bb"}[round % 4], whole = repair_utf8(bytes);
    for (const std::string& part : stream(bytes, {stop})) {
      ASSERT_EQ(find_invalid_utf8(part), std::string::npos);
      joined += part;
    }
    ASSERT_EQ(joined, whole.substr(0, whole.find(stop)));
  }
}

TEST(ReplyReader, ATagThatIsSpelledOutIsAQuotationIfItHasATokenOfItsOwn) {
  const ReplyRules rules{ReplyPhase::kReasoning, tokenizer().encode(kThinkOpen, false),
                         tokenizer().encode(kThinkClose, false)};
  ReplyReader reader(tokenizer(), rules, {});
  Pieces pieces;
  for (const char byte : kThinkClose) EXPECT_TRUE(reader.push(byte, pieces));
  EXPECT_FALSE(reader.push(rules.think_close.at(0), pieces));
  EXPECT_FALSE(reader.push('a', pieces));
  EXPECT_EQ(pieces, (Pieces{{PieceKind::kReasoning, "</think>"}, {PieceKind::kText, "a"}}));
}

}  // namespace
}  // namespace braid::test
