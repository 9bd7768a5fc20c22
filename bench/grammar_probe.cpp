// grammar_probe MODEL_FOLDER: for each line {"schema" or "regex" or "gbnf", "strict", "texts", "walks"} of its input,
// prints a line with the `error` that refuses the grammar, or with whether it `admits` each text, token by token
// through the masks, and the `answers` of random walks through them. schema_suite.py and the tests judge those.
// With "calls", an index of kCallFormats, the schema is a strict tool's, and an answer is the arguments that are read.
#include <algorithm>
#include <bit>
#include <ctime>
#include <iostream>
#include <random>

#include "base/error.h"
#include "base/json.h"
#include "grammar/compiler.h"
#include "text/reply/reply_parser.h"

namespace braid {
namespace {

constexpr int kMaxWalkTokens = 4000;

bool has(std::span<const std::uint32_t> mask, TokenId token) { return (mask[token / 32] >> (token % 32) & 1) != 0; }

class Prober {
 public:
  explicit Prober(const char* folder)
      : tokenizer_(Tokenizer::load(folder)),
        end_(tokenizer_.eos_token().value()),
        compiler_(tokenizer_, tokenizer_.size(), {end_}) {
    for (TokenId token = 0; token < tokenizer_.size(); ++token) {
      const std::string_view bytes = tokenizer_.bytes_of(token);
      if (bytes.size() == 1 && std::string_view("\"]},").find(bytes[0]) != std::string_view::npos)
        closers_.push_back(token);
    }
  }

  Json probe(const Json& job) try {
    if (job.contains("calls")) return probe_calls(job);
    AnswerDemands demands{.is_strict = job.value("strict", true), .field = "format"};
    if (job.contains("schema")) demands.schema = std::make_shared<const Json>(job["schema"]);
    if (job.contains("regex")) demands.regex = job["regex"];
    if (job.contains("gbnf")) demands.gbnf = job["gbnf"];
    const std::clock_t start = std::clock();
    const Grammar grammar = compiler_.compile(answer_grammar(demands).value());
    Json result{{"compile_seconds", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC},
                {"admits", Json::array()},
                {"answers", Json::array()}};
    for (const Json& text : job.value("texts", Json::array())) result["admits"].push_back(admits(grammar, text));
    for (int seed = 0; seed < job.value("walks", 0); ++seed) result["answers"].push_back(walk(grammar, seed));
    return result;
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }

 private:
  Json probe_calls(const Json& job) const {
    const Json tools = Json::array({{{"name", "f"}, {"strict", true}, {"parameters", job["schema"]}}});
    const CallFormat& format = kCallFormats.at(job["calls"].get<std::size_t>());
    const Grammar grammar = compiler_.compile(answer_grammar({&tools, ToolChoice::kRequired, {}, format}).value());
    const CallRules rules{std::make_shared<const Toolset>(read_toolset(tools)), format, false};
    Json answers = Json::array();
    for (int seed = 0; seed < job.value("walks", 0); ++seed) {
      const Json text = walk(grammar, seed, format.syntax == CallSyntax::kBraces ? kStringMark : kValueClose);
      if (text.is_null() || text == "<|channel|>analysis<|message|>") continue;
      ReplyParser parser(format.is_channel ? ReplyPhase::kOpening : ReplyPhase::kAnswer, rules, {},
                         format.is_channel ? kThinkChannels : kThinkTags);
      Pieces pieces;
      parser.push(text.get<std::string>(), true, pieces);
      parser.finish(Ending::kFinished, pieces);
      const bool is_call = pieces.size() == 3 && pieces[0].text == "f" && pieces[2].kind == PieceKind::kCallEnd;
      answers.push_back(is_call ? pieces[1].text : "no call: " + text.get<std::string>());
    }
    return {{"answers", answers}};
  }

  bool admits(const Grammar& grammar, const std::string& text) const {
    GrammarCursor cursor(grammar);
    cursor.accept_text(kAnswerSeparator);
    std::vector<TokenId> tokens = tokenizer_.encode(text, false, std::array{TextRange{0, text.size()}});
    tokens.push_back(end_);
    return std::ranges::all_of(tokens, [&](TokenId token) {
      const bool is_allowed = has(cursor.mask(), token);
      if (is_allowed) BRAID_CHECK(cursor.accept(token));
      return is_allowed;
    });
  }

  // Null if it does not end in time. The longer it gets, the more it likes to close what is open.
  Json walk(const Grammar& grammar, int seed, std::string_view closing_tag = {}) const {
    std::mt19937 random(seed);
    GrammarCursor cursor(grammar);
    cursor.accept_text(kAnswerSeparator);
    std::string text;
    for (int count = 0; count < kMaxWalkTokens; ++count) {
      if (!closing_tag.empty() && random() % 6 == 0 && cursor.accept_text(std::string(closing_tag)))
        text += closing_tag;
      const std::span<const std::uint32_t> mask = cursor.mask();
      TokenId token = random() % 4 == 0 ? end_ : closers_[random() % closers_.size()];
      if (!has(mask, token) || static_cast<int>(random() % 400) > 150 + count) token = any_of(mask, random);
      BRAID_CHECK(cursor.accept(token));
      if (token == end_) return text;
      text += tokenizer_.bytes_of(token);
    }
    return nullptr;
  }

  static TokenId any_of(std::span<const std::uint32_t> mask, std::mt19937& random) {
    int count = 0;
    for (const std::uint32_t word : mask) count += std::popcount(word);
    int rank = static_cast<int>(random() % count);
    TokenId token = 0;
    for (; rank >= std::popcount(mask[token / 32]); token += 32) rank -= std::popcount(mask[token / 32]);
    while (!has(mask, token) || rank-- > 0) ++token;
    return token;
  }

  Tokenizer tokenizer_;
  TokenId end_;
  GrammarCompiler compiler_;
  std::vector<TokenId> closers_;
};

}  // namespace
}  // namespace braid

int main(int count, char** arguments) try {
  if (count != 2) braid::fail(braid::ErrorKind::kInvalidArgument, "usage: grammar_probe MODEL_FOLDER");
  braid::Prober prober(arguments[1]);
  for (std::string line; std::getline(std::cin, line);)
    std::cout << prober.probe(braid::parse_json(line)).dump() << '\n' << std::flush;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
