#include "engine/generation_defaults.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "base/json_fields.h"
#include "engine/request.h"

namespace braid {
namespace {

// A chat model ends its turn with one of these, though its files may name only the end of a document.
constexpr std::array<std::string_view, 10> kTurnEnds{"<|im_end|>",   "<|eot_id|>",       "<|eom_id|>", "<end_of_turn>",
                                                     "<turn|>",      "<|tool_response>", "<|return|>", "<|call|>",
                                                     "<|role_end|>", "<|end|>"};
constexpr float kSuppressingBias = -100;

int to_integer(std::string_view key, const Json& value, int low) {
  const double number = value.is_number() ? value.get<double>() : std::nan("");
  if (number != std::floor(number) || number < low || number > std::numeric_limits<int>::max()) {
    fail_field(key, "must be a whole number from {} to {}, found {}", low, std::numeric_limits<int>::max(),
               describe(value));
  }
  return static_cast<int>(number);
}

std::optional<int> read_at_least(const Json& config, std::string_view key, int low) {
  const Json* value = find_member(config, key);
  return value == nullptr ? std::nullopt : std::optional(to_integer(key, *value, low));
}

SamplingOptions read_sampling(const Json& config, int vocab_size) {
  SamplingOptions sampling{
      .max_new_tokens = read_at_least(config, "max_new_tokens", 1),
      .temperature = read_number(config, "temperature"),
      .top_k = read_at_least(config, "top_k", -1),
      .top_p = read_number(config, "top_p"),
      .min_p = read_number(config, "min_p"),
      .repetition_penalty = read_number(config, "repetition_penalty"),
      .presence_penalty = read_number(config, "presence_penalty"),
      .frequency_penalty = read_number(config, "frequency_penalty"),
  };
  check_options(sampling, vocab_size);
  return sampling;
}

std::vector<TokenId> read_token_list(const Json& config, std::string_view key) {
  const Json* value = find_member(config, key);
  if (value == nullptr) return {};
  if (!value->is_array()) return {to_integer(key, *value, 0)};
  std::vector<TokenId> tokens;
  for (const Json& token : *value) tokens.push_back(to_integer(key, token, 0));
  return tokens;
}

// Each of these would be ignored by a greedy draw.
bool asks_for_sampling(const SamplingOptions& options) {
  return options.top_p.value_or(1) < 1 || options.top_k.value_or(0) > 0 || options.min_p.value_or(0) > 0 ||
         options.n > 1;
}

bool asks_for_likeliest(const SamplingOptions& options) {
  return options.temperature == 0 || options.top_k == 1 || options.top_p == 0 || options.min_p == 1;
}

std::vector<std::string> list_settings(const SamplingOptions& options) {
  std::vector<std::string> settings;
  const auto add = [&](std::string_view name, auto value) {
    if (value) settings.push_back(fmt::format("{} {}", name, *value));
  };
  add("temperature", options.temperature);
  add("top_p", options.top_p);
  add("top_k", options.top_k);
  add("min_p", options.min_p);
  add("repetition_penalty", options.repetition_penalty);
  add("presence_penalty", options.presence_penalty);
  add("frequency_penalty", options.frequency_penalty);
  return settings;
}

}  // namespace

SamplingOptions GenerationDefaults::for_request(const SamplingOptions& options, PromptKind kind) const {
  SamplingOptions chosen = sampling;
  // The makers' penalties go with their sampling, and would change a greedy answer.
  if (published && kind != PromptKind::kText && !asks_for_likeliest(options)) {
    chosen = kind == PromptKind::kThinkingChat && published->thinking ? *published->thinking : published->answering;
    chosen.max_new_tokens = sampling.max_new_tokens;
  }
  if (chosen.temperature == 0 && asks_for_sampling(options)) chosen.temperature = temperature > 0 ? temperature : 1;
  return chosen;
}

std::string describe(const PublishedSampling& published) {
  std::string text = fmt::format("{}", fmt::join(list_settings(published.answering), ", "));
  if (published.thinking)
    text += fmt::format("; when thinking, {}", fmt::join(list_settings(*published.thinking), ", "));
  return text;
}

GenerationDefaults read_generation_config(const Json& config, int vocab_size) {
  GenerationDefaults settings{read_sampling(config, vocab_size), read_token_list(config, "eos_token_id")};
  settings.temperature = settings.sampling.temperature.value_or(1);
  settings.states_sampling = read_flag(config, "do_sample").has_value() || !list_settings(settings.sampling).empty();
  if (read_flag(config, "do_sample") == false) settings.sampling.temperature = 0;
  return settings;
}

GenerationDefaults read_generation_defaults(const std::filesystem::path& folder, std::span<const TokenId> config_eos,
                                            const Tokenizer& tokenizer) {
  const std::filesystem::path path = folder / "generation_config.json";
  return parse_generation_defaults(read_optional_json_object(path), path, config_eos, tokenizer);
}

GenerationDefaults parse_generation_defaults(const Json& config, const std::string& source,
                                             std::span<const TokenId> config_eos, const Tokenizer& tokenizer) {
  GenerationDefaults defaults;
  try {
    defaults = read_generation_config(config, tokenizer.size());
    if (!read_flag(config, "do_sample")) defaults.sampling.temperature = 0;
    for (const TokenId token : read_token_list(config, "suppress_tokens"))
      defaults.logit_bias.emplace_back(token, kSuppressingBias);
  } catch (const Error& error) {
    fail(ErrorKind::kBadCheckpoint, "{}: {}", source, error.what());
  }

  std::vector<TokenId>& eos = defaults.eos_tokens;
  eos.insert(eos.end(), config_eos.begin(), config_eos.end());
  if (const std::optional<TokenId> token = tokenizer.eos_token()) eos.push_back(*token);
  for (const std::string_view text : kTurnEnds) {
    if (const std::optional<TokenId> token = tokenizer.find_special(text)) eos.push_back(*token);
  }
  // Among channels, it ends only one message of the reply.
  if (tokenizer.find_special("<|return|>")) std::erase(eos, tokenizer.find_special("<|end|>"));
  std::ranges::sort(eos);
  eos.erase(std::unique(eos.begin(), eos.end()), eos.end());
  return defaults;
}

}  // namespace braid
