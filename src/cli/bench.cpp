#include "cli/bench.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <latch>
#include <random>

#include "base/error.h"
#include "base/json.h"
#include "library/load.h"

namespace braid::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kShortPromptTokens = 8;

class Bench {
 public:
  explicit Bench(Engine& engine) : engine_(engine) {}

  double prefill_rate(int tokens) {
    const Clock::time_point start = Clock::now();
    return tokens / std::chrono::duration<double>(run(1, tokens, 1).back() - start).count();
  }

  // From when the last request has its first token, until the end.
  double decode_rate(int requests, int tokens) {
    const std::vector<Clock::time_point> times = run(requests, kShortPromptTokens, tokens + 1);
    return static_cast<double>(times.size() - 1) / std::chrono::duration<double>(times.back() - times.front()).count();
  }

 private:
  // When each token came, from the last first token on.
  std::vector<Clock::time_point> run(int requests, int prompt_tokens, int new_tokens) {
    if (prompt_tokens > engine_.context_tokens() - new_tokens) {
      fail(ErrorKind::kInvalidArgument,
           "a test needs {} + {} tokens, and the context holds {}; lower --prompt-tokens or --new-tokens",
           prompt_tokens, new_tokens, engine_.context_tokens());
    }
    const SamplingOptions options{
        .max_new_tokens = new_tokens, .temperature = 0.7F, .top_k = 20, .top_p = 1, .seed = 0, .ignore_eos = true};
    std::vector<Clock::time_point> times;
    std::string error;
    std::latch unfinished(requests);
    for (int request = 0; request < requests; ++request) {
      std::vector<TokenId> prompt(prompt_tokens);
      for (TokenId& token : prompt) token = static_cast<TokenId>(random_() % engine_.vocab_size());
      engine_.submit(std::move(prompt), options, [&, is_first = true](const Output& part) mutable {
        if (std::exchange(is_first, false)) times.clear();
        times.push_back(Clock::now());
        if (!part.error.empty()) error = part.error;
        if (part.finish_reason) unfinished.count_down();
      });
    }
    unfinished.wait();
    if (!error.empty()) fail(ErrorKind::kSystem, "{}", error);
    return times;
  }

  Engine& engine_;
  std::mt19937 random_;
};

}  // namespace

int bench(const BenchCommand& command) {
  if (command.requests > kMaxRunningSequences)
    fail(ErrorKind::kInvalidArgument, "--requests may be at most {}", kMaxRunningSequences);
  const LoadedModel model = load_model(command.model, command.load);
  Bench bench(*model.engine);
  bench.decode_rate(command.requests, 1);  // touches the memory that the tests use

  const int prompt_tokens = std::min(command.prompt_tokens, model.engine->context_tokens() - 1);
  struct Test {
    const char* key;
    std::string title;
    std::function<double()> measure;
  };
  const std::vector<Test> tests{
      {"prefill", fmt::format("prefill, {} tokens", prompt_tokens), [&] { return bench.prefill_rate(prompt_tokens); }},
      {"decode", "decode, one request", [&] { return bench.decode_rate(1, command.new_tokens); }},
      {"batched_decode", fmt::format("batched decode, {} requests", command.requests),
       [&] { return bench.decode_rate(command.requests, command.new_tokens); }},
  };
  Json report;
  for (const Test& test : tests) {
    std::vector<double> rates(command.repeats);
    std::ranges::generate(rates, test.measure);
    std::ranges::sort(rates);
    const double median = (rates[(rates.size() - 1) / 2] + rates[rates.size() / 2]) / 2;
    report[fmt::format("{}_tokens_per_second", test.key)] = median;
    if (!command.json)
      fmt::print("{:<30}{:>9.1f} tokens/s  ({:.1f} to {:.1f})\n", test.title, median, rates.front(), rates.back());
    std::fflush(stdout);
  }
  if (command.json) fmt::print("{}\n", report.dump(2));
  return 0;
}

}  // namespace braid::cli
