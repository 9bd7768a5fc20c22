// The replies of Gemma 4, gpt-oss, Kimi, Ling, OLMo and Mistral.
#include <fmt/core.h>

#include "support/fuzz.h"
#include "support/replies.h"

namespace braid::test::replies {
namespace {

const Case kGemma{.start = ReplyPhase::kOpening, .format = kBraceCalls, .think = kThoughtBlock};
const Case kGptOss{.start = ReplyPhase::kOpening, .format = kChannelCalls, .think = kThinkChannels};
const Case kKimi{.format = kSectionCalls}, kLing{.format = kPairCalls}, kOlmo{.format = kPythonLines};
const Case kMistral{.start = ReplyPhase::kOpening, .format = kMistralCalls, .think = kThinkBrackets};

const std::string kAnalysis = "<|channel|>analysis<|message|>", kNext = "<|end|><|start|>assistant";
const std::string kFinal = "<|channel|>final<|message|>";

std::string in_marks(const std::string& text) { return "<|\"|>" + text + "<|\"|>"; }
std::string gemma_call(const std::string& body) { return "<|tool_call>call:" + body + "<tool_call|>"; }
std::string kimi_call(const std::string& id, const std::string& arguments) {
  return "<|tool_call_begin|>" + id + "<|tool_call_argument_begin|>" + arguments + "<|tool_call_end|>";
}
std::string kimi_section(const std::string& calls) {
  return "<|tool_calls_section_begin|>" + calls + "<|tool_calls_section_end|>";
}
std::string ling_pair(const std::string& key, const std::string& text) {
  return "<arg_key>" + key + "</arg_key>\n<arg_value>" + text + "</arg_value>";
}

TEST(GemmaReplies, AThoughtLosesItsLabelAndEndsAtACall) {
  EXPECT_EQ(parse("<|channel>thought\nHm.\n<channel|>So.", kGemma), "R(Hm.)T(So.)");
  EXPECT_EQ(parse("<|channel>thought\n<channel|>So.", kGemma), "T(So.)");
  EXPECT_EQ(parse("<|channel>thou<channel|>So.", kGemma), "T(So.)");
  EXPECT_EQ(parse("<|channel>though so<channel|>", kGemma), "R(though so)");
  EXPECT_EQ(parse("<|channel>thought\nHm." + gemma_call("g{}") + "So.", kGemma), "R(Hm.)g{};T(So.)");
}

TEST(GemmaReplies, ValuesBecomeJson) {
  EXPECT_EQ(
      parse(gemma_call("f{s:" + in_marks("a \"b\\n\n,}<|") + ",p:{first name:[1.50,true,null,[],{}]},i:-2}"), kGemma),
      R"(f{"s": "a \"b\\n\n,}<|", "p": {"first name": [1.50, true, null, [], {}]}, "i": -2};)");
  EXPECT_EQ(parse(gemma_call("f{ " + in_marks("a:b") + " : \"x\\ny\", t:New York, o:None, t:2,}"), kGemma),
            R"(f{"a:b": "x\ny", "t": "New York", "o": null};)");
  EXPECT_EQ(parse(gemma_call("f{i:1") + gemma_call("g{}"), kGemma), R"(f{"i": 1};g{};)");
  EXPECT_EQ(parse("<|tool_call> opens a call.", kGemma), "T(<|tool_call> opens a call.)");
  EXPECT_EQ(parse("So.\ncall:g{}<tool_call|>", kGemma), "T(So.)g{};");
  EXPECT_EQ(parse("<|tool_call>call:f{s:<|\"|>cut", kGemma), R"(f{"s": "cut broken)");
}

TEST(ChannelReplies, HeadersSayWhatEachMessageIs) {
  EXPECT_EQ(parse(kAnalysis + "Hm.\n" + kNext + kFinal + "So.", kGptOss), "R(Hm.\n)T(So.)");
  EXPECT_EQ(parse(kAnalysis + "a" + kNext + kAnalysis + "b" + kNext + "<|channel|>commentary<|message|>c" + kNext +
                      "<|channel|>final <|constrain|>json<|message|>d",
                  kGptOss),
            "R(a\n\nb)T(c\n\nd)");
  EXPECT_EQ(parse("No header.", kGptOss), "T(No header.)");
  EXPECT_EQ(parse(kAnalysis + "Hm." + kNext + "<|channel|>fin", kGptOss), "R(Hm.)");
}

TEST(ChannelReplies, ARecipientMayStandBeforeOrAfterTheChannel) {
  for (const char* header : {" to=functions.f<|channel|>commentary json", "<|channel|>commentary to=functions.f",
                             "<|channel|>commentary to=functions.f <|constrain|>json", "<|channel|>analysis to=f code",
                             "<|channel|>commentary to=functions.f<|channel|>commentary"})
    EXPECT_EQ(parse(fmt::format(R"({}Hm.{}{}<|message|>{{"i": 1}})", kAnalysis, kNext, header), kGptOss),
              R"(R(Hm.)f{"i": 1};)");
  EXPECT_EQ(parse("<|channel|>commentary to=assistant<|message|>So.", kGptOss), "T(So.)");
  Case without_tools = kGptOss;
  without_tools.has_tools = false;
  EXPECT_EQ(parse("<|channel|>commentary to=functions.f<|message|>{}", without_tools), "T({})");
}

TEST(NamedCalls, KimisIdsNameTheirTools) {
  EXPECT_EQ(parse("So." + kimi_section(kimi_call("functions.f:0", R"({"i": 1})") + "\n" +
                                       kimi_call("functions.a:b:12", "{}")),
                  kKimi),
            R"(T(So.)f{"i": 1};a:b{};)");
  EXPECT_EQ(parse(kimi_section(kimi_call("g:0", "")), kKimi), "g{};");
  EXPECT_EQ(parse(kimi_call("functions.g:0", "{}"), kKimi), "g{};");
}

TEST(NamedCalls, MistralsIdsAreDropped) {
  EXPECT_EQ(parse(R"([THINK]Hm.[/THINK][TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]{"i": 1}[TOOL_CALLS]g[ARGS]{})", kMistral),
            R"(R(Hm.)f{"i": 1};g{};)");
  EXPECT_EQ(parse(R"([TOOL_CALLS]g{})", kMistral), "g{};");
  EXPECT_EQ(parse(R"([TOOL_CALLS] marks {"a": 1})", kMistral), R"(T([TOOL_CALLS] marks {"a": 1}))");
  EXPECT_EQ(
      parse(R"([TOOL_CALLS] [{"name": "f", "arguments": {"i": 1}, "id": "abcdefghi"}, {"name": "g", "arguments": {}}])",
            {.format = kMistralList}),
      R"(f{"i": 1};g{};)");
}

TEST(PairCalls, ValuesAreTypedByTheSchemaAndMayQuoteTheirTag) {
  EXPECT_EQ(
      parse("<tool_call>f\n" + ling_pair("s", " 1\n") + ling_pair("i", "1") + "\n" + ling_pair("t", "a</arg_value>b") +
                ling_pair("s", "again") + "\n</tool_call>\n<tool_call>g</tool_call>",
            kLing),
      R"(f{"s": " 1\n", "i": 1, "t": "a</arg_value>b"};g{};)");
  EXPECT_EQ(parse("<tool_call> opens a call.", kLing), "T(<tool_call> opens a call.)");
  EXPECT_EQ(parse("<tool_call>f<arg_key>s</arg_key><arg_value>cut", kLing), R"(f{"s": "cut broken)");
}

TEST(PythonLines, EachLineIsACall) {
  EXPECT_EQ(parse("<function_calls>f(s=\"a\")\nf(p={\"b\": true}, t=\"c\\\"\")\ng()</function_calls>So.", kOlmo),
            R"(f{"s": "a"};f{"p": {"b": true}, "t": "c\""};g{};T(So.))");
}

TEST(FamilyReplies, AnyOutputGivesTheSamePiecesHoweverItIsSplit) {
  const std::string json = R"({"s": "long enough to be streamed", "p": {"a": [1]}})";
  const std::vector<std::pair<Case, std::string>> samples{
      {kGemma, "<|channel>thought\nHm.\n<channel|>So." + gemma_call("f{s:" + in_marks("a b") + ",p:{a:[1,'x\\n']}}") +
                   gemma_call("g{}")},
      {kGptOss, kAnalysis + "Hm." + kNext + "<|channel|>commentary<|message|>So." + kNext +
                    " to=functions.f<|channel|>commentary json<|message|>" + json + kNext + kFinal + "Done."},
      {kKimi, "So.\n" + kimi_section(kimi_call("functions.f:0", json) + kimi_call("functions.g:1", ""))},
      {kLing, "So.<tool_call>f\n" + ling_pair("o", "long enough to be a string") + ling_pair("i", "1") +
                  "\n</tool_call><tool_call>g"},
      {kOlmo, "<function_calls>f(s=\"a\", i=1)\ng()</function_calls>"},
      {kMistral, "[THINK]Hm.[/THINK][TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]" + json + "[TOOL_CALLS]g[ARGS]"},
      {{.format = kMistralList}, R"([TOOL_CALLS][{"name": "f", "arguments": )" + json + R"(, "id": "abcdefghi"}])"}};
  const std::vector<std::string> words{"<|\"|>",
                                       "<|end|>",
                                       "<|message|>",
                                       "<|tool_call>",
                                       "</arg_value>",
                                       "<arg_key>",
                                       "[TOOL_CALLS]",
                                       "<|tool_call_end|>",
                                       "\n",
                                       " ",
                                       "{",
                                       "}",
                                       "[",
                                       "]",
                                       ",",
                                       ":",
                                       "\"",
                                       "\\",
                                       "<",
                                       "STOP",
                                       std::string(70, ' '),
                                       std::string(600, 'x')};
  Dice dice;
  for (int round = 0; round < 40 * fuzz_rounds(); ++round) {
    auto [given, text] = samples[dice.below(samples.size())];
    given.ending = static_cast<Ending>(1 + dice.below(2));
    given.stops = {"STOP"};
    given.has_tools = dice.below(8) > 0;
    given.allows_several = dice.below(4) > 0;
    if (dice.below(4) == 0) given.start = static_cast<ReplyPhase>(dice.below(4));
    if (dice.below(4) == 0) text += text;
    text = dice.mangle(text, words);
    if (dice.below(3) == 0) text.resize(dice.below(text.size() + 1));
    const std::string whole = parse(text, given, [] { return std::string::npos; });
    ASSERT_EQ(parse(text, given, [] { return 1; }), whole) << text;
    ASSERT_EQ(parse(text, given, [&] { return 1 + dice.below(20); }), whole) << text;
  }
}

}  // namespace
}  // namespace braid::test::replies
