#include "api/fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/json.h"

namespace braid::api {
namespace {

// Some clients write every number with a fraction.
bool is_whole(const Json& value) { return value.is_number() && value.get<double>() == std::floor(value.get<double>()); }

template <class Predicate>
const Json* typed_member(const Json& object, std::string_view key, Predicate has_type, std::string_view type) {
  const Json* value = find_member(object, key);
  if (value != nullptr && !std::invoke(has_type, *value))
    fail_field(key, "must be {}, found {}", type, describe(*value));
  return value;
}

std::optional<std::uint64_t> read_seed(const Json& object) {
  const Json* seed = typed_member(object, "seed", is_whole, "a whole number");
  if (seed == nullptr) return std::nullopt;
  if (seed->is_number_unsigned()) return seed->get<std::uint64_t>();
  if (seed->is_number_float() && std::abs(seed->get<double>()) >= 0x1p63)
    fail_field("seed", "must fit 64 bits, found {}", describe(*seed));
  return seed->get<std::int64_t>();
}

std::map<TokenId, float> to_logit_bias(const Json& object) {
  std::map<TokenId, float> biases;
  for (const auto& [key, bias] : object.get_ref<const Json::object_t&>()) {
    TokenId token = 0;
    const auto [rest, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || rest != key.data() + key.size()) {
      fail_field("logit_bias", "must have token ids as keys, found \"{}\"", printable(key));
    }
    if (!bias.is_number() && !bias.is_null())
      fail_field("logit_bias", "must have numbers as values, found {}", describe(bias));
    if (bias.is_number()) biases[token] = bias.get<float>();
  }
  return biases;
}

std::vector<std::string> to_stop_strings(const Json& stop) {
  if (stop.is_string()) return {stop.get<std::string>()};
  if (!stop.is_array() || !std::all_of(stop.begin(), stop.end(), std::mem_fn(&Json::is_string))) {
    fail_field("stop", "must be a string or a list of strings, found {}",
               stop.is_array() ? "a list with something else" : describe(stop));
  }
  return stop.get<std::vector<std::string>>();
}

}  // namespace

Json parse_object(std::string_view text) {
  Json value = parse_json(text);
  if (!value.is_object()) fail(ErrorKind::kInvalidArgument, "expected a JSON object, found {}", describe(value));
  return value;
}

std::optional<bool> read_flag(const Json& object, std::string_view key) {
  const Json* value = typed_member(object, key, &Json::is_boolean, "true or false");
  return value == nullptr ? std::nullopt : std::optional(value->get<bool>());
}

std::optional<int> read_integer(const Json& object, std::string_view key) {
  const Json* value = typed_member(object, key, is_whole, "a whole number");
  if (value == nullptr) return std::nullopt;
  return static_cast<int>(
      std::clamp<double>(value->get<double>(), std::numeric_limits<int>::min(), std::numeric_limits<int>::max()));
}

std::optional<float> read_number(const Json& object, std::string_view key) {
  const Json* value = typed_member(object, key, &Json::is_number, "a number");
  return value == nullptr ? std::nullopt : std::optional(value->get<float>());
}

std::optional<std::string> read_text(const Json& object, std::string_view key) {
  const Json* value = typed_member(object, key, &Json::is_string, "a string");
  return value == nullptr ? std::nullopt : std::optional(value->get<std::string>());
}

const Json* read_object(const Json& object, std::string_view key) {
  return typed_member(object, key, &Json::is_object, "an object");
}

std::vector<TokenId> to_tokens(const Json& list, std::string_view field, int vocab_size) {
  if (!list.is_array()) fail_field(field, "must be a list of token ids, found {}", describe(list));
  std::vector<TokenId> tokens;
  tokens.reserve(list.size());
  for (const Json& token : list) {
    if (!is_whole(token) || token.get<double>() < 0 || token.get<double>() >= vocab_size) {
      fail_field(field, "must hold token ids between 0 and {}, found {}", vocab_size - 1, describe(token));
    }
    tokens.push_back(token.get<TokenId>());
  }
  return tokens;
}

SamplingOptions read_sampling_options(const Json& object, SamplingOptions options) {
  const auto take = []<class Value>(std::optional<Value>& setting, std::optional<Value> given) {
    if (given) setting = given;
  };
  for (const char* key : {"max_new_tokens", "max_tokens", "max_completion_tokens"}) {
    take(options.max_new_tokens, read_integer(object, key));
    if (read_integer(object, key).value_or(0) < 0)
      fail_field(key, "must not be negative, found {}", describe(object[key]));
  }
  take(options.temperature, read_number(object, "temperature"));
  take(options.top_k, read_integer(object, "top_k"));
  take(options.top_p, read_number(object, "top_p"));
  take(options.min_p, read_number(object, "min_p"));
  take(options.seed, read_seed(object));
  take(options.repetition_penalty, read_number(object, "repetition_penalty"));
  take(options.presence_penalty, read_number(object, "presence_penalty"));
  take(options.frequency_penalty, read_number(object, "frequency_penalty"));
  options.ignore_eos = read_flag(object, "ignore_eos").value_or(options.ignore_eos);
  options.cache_salt = read_text(object, "cache_salt").value_or(options.cache_salt);
  options.n = read_integer(object, "n").value_or(options.n);
  if (const Json* biases = read_object(object, "logit_bias")) options.logit_bias = to_logit_bias(*biases);
  if (const Json* stop = find_member(object, "stop")) options.stop = to_stop_strings(*stop);
  return options;
}

}  // namespace braid::api
