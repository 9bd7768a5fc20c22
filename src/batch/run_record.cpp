#include "batch/run_record.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "batch/digest.h"
#include "batch/model_identity.h"
#include "batch/row_images.h"
#include "load/adapter/setup.h"
#include "plan/state.h"

namespace braid::batch {
namespace {

constexpr int kRecordVersion = 2;
constexpr int kFirstVersionOfDraws = 2;  // a seed gave other tokens before it

std::string text_of(const Json& record, std::string_view key) {
  const Json* value = find_member(record, key);
  return value != nullptr && value->is_string() ? value->get<std::string>() : "";
}

int count_of(const Json& record, std::string_view key, int absent) {
  const Json* value = find_member(record, key);
  return value != nullptr && value->is_number_integer() ? value->get<int>() : absent;
}

std::string row_digest(const RowLabel& label) { return fmt::format("{:016x}", label.digest); }

std::string digest_of_image(const std::string& source) {
  const std::string path = request::without_scheme(source);
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent) ? digest_of_file(path, false) : digest_of(source);
}

// A text counts by its digest, since every answer repeats the record.
void add_prompt_options(const GenerateCommand& command, Json& options) {
  if (const auto& given = command.columns.prompt_template) options["--prompt-template"] = digest_of(given->source());
  if (command.system_prompt) options["--system-prompt"] = digest_of(*command.system_prompt);
  if (const auto& given = command.schema)
    options["--json-schema"] = digest_of(dump_json(*given->json) + (given->is_strict ? "" : " not strict"));
  const ServingOptions& serving = command.serving;
  if (!serving.chat_template.empty()) options["--chat-template"] = digest_of_file(serving.chat_template, false);
  Json variables = serving.template_variables ? *serving.template_variables : Json::object();
  if (const Json* thinks = find_member(variables, "enable_thinking"); thinks != nullptr && thinks->is_boolean()) {
    options["--reasoning"] = *thinks == true ? "on" : "off";
    variables.erase("enable_thinking");
  }
  if (!variables.empty()) options["--chat-template-kwargs"] = digest_of(dump_json(variables));
  if (const int budget = command.defaults.thinking_budget.value_or(-1); budget >= 0)
    options["--thinking-budget"] = std::to_string(budget);
}

// Those that change answers, each as text. One that is not given is left out, so a new flag changes no old record.
Json options_of(const GenerateCommand& command) {
  Json options = Json::object();
  const auto put = [&](const char* flag, const auto& value, bool is_given) {
    if (is_given) options[flag] = fmt::format("{}", value);
  };
  const auto put_given = [&](const char* flag, const auto& value) {
    if (value) put(flag, *value, true);
  };
  const auto put_list = [&](const char* flag, const auto& values) {
    put(flag, dump_json(Json(values)), !values.empty());
  };

  const SamplingOptions& sampling = command.defaults.sampling;
  put_given("--max-new-tokens", sampling.max_new_tokens);
  put_given("--temperature", sampling.temperature);
  put_given("--top-k", sampling.top_k);
  put_given("--top-p", sampling.top_p);
  put_given("--min-p", sampling.min_p);
  put_given("--seed", sampling.seed);
  put_given("--repetition-penalty", sampling.repetition_penalty);
  put_given("--presence-penalty", sampling.presence_penalty);
  put_given("--frequency-penalty", sampling.frequency_penalty);
  put_given("--dry-multiplier", sampling.dry_multiplier);
  put_given("--dry-base", sampling.dry_base);
  put_given("--dry-allowed-length", sampling.dry_allowed_length);
  put_given("--dry-penalty-last-n", sampling.dry_penalty_last_n);
  if (const auto& breakers = sampling.dry_sequence_breakers)
    put("--dry-sequence-breaker", dump_json(Json(std::set(breakers->begin(), breakers->end()))), true);
  put_list("--logit-bias", sampling.logit_bias);
  put_list("--stop", std::set(sampling.stop.begin(), sampling.stop.end()));
  put("--ignore-eos", "", sampling.ignore_eos);
  put_given("--min-tokens", sampling.min_tokens);
  put_list("--allowed-token-ids", std::set(sampling.allowed_token_ids.begin(), sampling.allowed_token_ids.end()));
  put_list("--bad-words", std::set(sampling.bad_words.begin(), sampling.bad_words.end()));
  put("--include-stop-str-in-output", "", sampling.includes_stop);
  put("--no-skip-special-tokens", "", sampling.shows_special_tokens);
  put("--n", sampling.n, sampling.n != 1);
  put("--raw", "", command.raw);
  add_prompt_options(command, options);

  std::vector<std::string> images(command.images.size());
  std::ranges::transform(command.images, images.begin(), digest_of_image);
  put_list("--image", images);
  const std::int64_t pixels = command.image_settings.max_pixels;
  put("--max-image-pixels", pixels, pixels != image::kDefaultMaxPixels);

  const LoadOptions& load = command.load;
  put("--dtype", load.dtype == DType::kFloat32 ? "float32" : "bfloat16", load.dtype != DType::kAuto);
  const Quantization implied = load.dtype == DType::kAuto ? Quantization::k8Bit : Quantization::kNone;
  put("--quantization",
      load.quantization == Quantization::k4Bit   ? "4bit"
      : load.quantization == Quantization::k8Bit ? "8bit"
                                                 : "none",
      load.quantization != Quantization::kAuto && load.quantization != implied);
  const ElementType cached = cache_type(load.dtype, load.kv_cache_dtype);
  put("--kv-cache-dtype", to_string(cached), cached != cache_type(load.dtype, KvCacheDType::kAuto));
  put_list("--allow-special-token", std::set(load.allowed_special_tokens.begin(), load.allowed_special_tokens.end()));
  std::set<std::string> adapters;
  for (const auto& [name, folder] : locate_adapters(load))
    adapters.insert(fmt::format("{}={}", name, digest_of_model(folder, load.keep_packed_weights)));
  put_list("--lora", adapters);
  put("--adapter", sampling.adapter, !sampling.adapter.empty() && !command.defaults.is_adapter_implied);
  return options;
}

// "--seed 5", "--raw" or "no --seed".
std::string describe_option(const Json& options, const std::string& flag) {
  if (!options.contains(flag)) return "no " + printable(flag);
  const std::string value = text_of(options, flag);
  return printable(value.empty() ? flag : fmt::format("{} {}", flag, value));
}

std::optional<std::string> compare_options(const Json& kept, const Json& ours) {
  Json both = kept;
  both.update(ours);
  std::vector<std::string> before, now;
  for (const auto& [flag, value] : both.items()) {
    if (kept.value(flag, Json()) == ours.value(flag, Json())) continue;
    before.push_back(describe_option(kept, flag));
    now.push_back(describe_option(ours, flag));
  }
  if (before.empty()) return std::nullopt;
  return fmt::format("was written with {}, and this run has {}", fmt::join(before, ", "), fmt::join(now, ", "));
}

// A tower that only one of them has cannot have changed an answer: without one, a row with an image fails.
std::optional<std::string> compare_models(const ModelFacts& kept, const ModelFacts& ours) {
  if (kept.digest != ours.digest) {
    return fmt::format("was written by the model {}, and {}", printable(kept.name),
                       kept.name == ours.name ? "the files of this run's model of that name differ"
                                              : "this run has another model, " + printable(ours.name));
  }
  if (!kept.tower_digest.empty() && !ours.tower_digest.empty() && kept.tower_digest != ours.tower_digest)
    return "was written with another vision tower (--mmproj)";
  if (kept.context_tokens != 0 && ours.context_tokens != 0 && kept.context_tokens != ours.context_tokens) {
    return fmt::format(
        "has an answer that a context of {} tokens has cut off, and this run's has {} (--max-model-len and "
        "--cache-memory set it)",
        kept.context_tokens, ours.context_tokens);
  }
  return std::nullopt;
}

// Whose seed an answer was drawn with, or null if it was greedy or random. A row's own settings win.
const char* seed_behind(const Json& options, const Row& row) {
  const Json* body = row.is_batch ? find_member(row.fields, "body") : nullptr;
  const Json& fields = body != nullptr ? *body : row.fields;
  const Json *temperature = find_member(fields, "temperature"), *seed = find_member(fields, "seed");
  const bool is_greedy = temperature != nullptr
                             ? *temperature == 0
                             : text_of(options, "--temperature") == "0" && !fields.contains("generation_config");
  if (is_greedy || (seed != nullptr && seed->is_number() && seed->get<double>() == -1)) return nullptr;
  return seed != nullptr ? "a row's seed" : options.contains("--seed") ? "its --seed" : nullptr;
}

}  // namespace

RunRecord::RunRecord(const GenerateCommand& command)
    : options_(options_of(command)),
      image_settings_(command.image_settings),
      max_model_len_(command.load.max_model_len),
      last_admitted_(options_) {}

std::optional<std::string> RunRecord::admit(const Json& record, const Row& row) {
  const Json* options = find_member(record, "options");
  const int version = count_of(record, "version", 0);
  if (version < 1 || version > kRecordVersion || options == nullptr || !options->is_object())
    return fmt::format("has a '{}' that this version of braid cannot read", kRecordKey);
  if (const char* seed = version < kFirstVersionOfDraws ? seed_behind(*options, row) : nullptr)
    return fmt::format("was written by an earlier version of braid, in which {} drew other tokens", seed);
  if (*options != last_admitted_) {
    if (std::optional<std::string> difference = compare_options(*options, options_)) return difference;
    last_admitted_ = *options;
  }
  // A longer context changes no answer that was not cut off by the shorter, and lets a row that was too long be
  // retried.
  const int limit = count_of(record, "max_model_len", INT_MAX), context_tokens = count_of(record, "filled_context", 0);
  kept_max_model_len_ = std::max(limit, kept_max_model_len_.value_or(0));
  if (!kept_name_) kept_name_ = text_of(record, "model");
  kept_models_.insert(
      {text_of(record, "model"), text_of(record, "model_digest"), text_of(record, "tower_digest"), context_tokens});
  return std::nullopt;
}

bool RunRecord::is_of_row(const Json& record, const RowLabel& label) {
  return text_of(record, "row_digest") == row_digest(label);
}

bool RunRecord::has_images_of(const Json& record, const Row& row) const {
  const Json* kept = find_member(record, "image_digests");
  if (kept == nullptr || !kept->is_array()) return true;
  const std::vector<std::string> now = digests_of_image_files(row, image_settings_);
  for (std::size_t index = 0; index < std::min(now.size(), kept->size()); ++index) {
    if (!now[index].empty() && (*kept)[index] != now[index]) return false;
  }
  return true;
}

int RunRecord::choices_in(const Json& record) { return count_of(record, "choices", 1); }

std::optional<std::string> RunRecord::set_model(ModelFacts model) {
  for (const ModelFacts& kept : kept_models_) {
    if (std::optional<std::string> difference = compare_models(kept, model)) return difference;
  }
  const bool was_filled =
      std::ranges::any_of(kept_models_, [](const ModelFacts& kept) { return kept.context_tokens != 0; });
  if (!was_filled && max_model_len_.value_or(INT_MAX) < kept_max_model_len_.value_or(0)) {
    return fmt::format(
        "was written with {}, and this run has the shorter --max-model-len {}",
        kept_max_model_len_ == INT_MAX ? "no --max-model-len" : fmt::format("--max-model-len {}", *kept_max_model_len_),
        *max_model_len_);
  }
  model_ = std::move(model);
  if (kept_name_) model_.name = *kept_name_;
  return std::nullopt;
}

Json RunRecord::of(const RowResult& result) const {
  Json record{{"version", kRecordVersion}, {"model", model_.name}, {"model_digest", model_.digest}};
  if (!model_.tower_digest.empty()) record["tower_digest"] = model_.tower_digest;
  record["options"] = options_;
  if (max_model_len_) record["max_model_len"] = *max_model_len_;
  if (result.longest_tokens >= model_.context_tokens && result.is_cut_off())
    record["filled_context"] = model_.context_tokens;
  if (result.choices.size() > 1) record["choices"] = result.choices.size();
  if (!result.label.image_digests.empty()) record["image_digests"] = result.label.image_digests;
  record["row_digest"] = row_digest(result.label);
  return record;
}

}  // namespace braid::batch
