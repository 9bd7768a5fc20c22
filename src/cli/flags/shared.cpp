#include "cli/flags/shared.h"

#include "base/ascii.h"
#include "base/log_format.h"
#include "base/split.h"
#include "options/table.h"

namespace braid::cli {
namespace {

void add_table(CLI::App& app, const options::Table& table) {
  for (const options::Group& group : table) {
    for (const options::Option& option : group.options) {
      const std::string flag = "--" + option.name;
      if (option.is_switch()) {
        app.add_flag_callback(flag, [read = option.read] { read(""); }, option.help)->group(group.heading);
      } else {
        Section{app, group.heading}.option(flag, option.value_name, option.help, option.read);
      }
      if (option.takes_several) app.get_option(flag)->allow_extra_args();
    }
  }
}

}  // namespace

std::string model_help(std::string_view fallback) {
  return fmt::format("A folder, a GGUF file, or a hub id: owner/name[@revision][:Q4_K_M]\n(default: $BRAID_MODEL{}{})",
                     fallback.empty() ? "" : ", or ", fallback);
}

void add_model(CLI::App& app, std::string& model) {
  Section{app, "Options"}.option("MODEL", "", model_help(), name(model));
  app.get_option("MODEL")->required();
}

CLI::Option* add_models(CLI::App& app, const std::string& help, std::vector<std::string>& models) {
  Section{app, "Options"}.option("MODEL", "", help, [&](const auto& text) { name(models.emplace_back())(text); });
  return app.get_option("MODEL")->expected(1, -1)->allow_extra_args()->take_all();
}

void add_load_options(CLI::App& app, LoadOptions& load) {
  add_table(app, options::load_table(load));
  Section{app, "Log"}.option(
      "--log-format", "json is one object a line (default: $BRAID_LOG_FORMAT, or text)",
      one_of<LogFormat>(&set_log_format, {{"text", LogFormat::kText}, {"json", LogFormat::kJson}}));
}

// The engine checks the ranges.
void add_sampling_options(CLI::App& app, SamplingOptions& options, const std::string& limit) {
  const Section sampling{app, "Sampling (the defaults are the model's, or in chats those that its makers publish)"};
  sampling.option("--max-new-tokens,--max-tokens", "N",
                  fmt::format("The most tokens of an answer ({} if the model sets none)", limit),
                  number<int>(options.max_new_tokens, 0));
  sampling.option("--min-tokens", "N", "No end token or stop string ends an answer before N tokens",
                  number<int>(options.min_tokens, 0));
  sampling.option("--temperature", "X", "0 always takes the likeliest token", number<float>(options.temperature));
  sampling.option("--top-k", "N", "Keep the N likeliest tokens; 0 keeps all", number<int>(options.top_k));
  sampling.option("--top-p", "X", "Keep the likeliest tokens that add up to X, from 0 to 1",
                  number<float>(options.top_p));
  sampling.option("--min-p", "X", "Keep tokens at least X times as likely as the best", number<float>(options.min_p));
  sampling.option("--seed", "N", "Make sampling repeatable (default: -1, a random one)", [&](const std::string& text) {
    options.seed = text == "-1" ? std::nullopt : std::optional(parse_number<std::uint64_t>(text));
  });
  sampling.option("--repetition-penalty", "X", "Above 0; 1 is none", number<float>(options.repetition_penalty));
  sampling.option("--presence-penalty", "X", "From -2 to 2; 0 is none", number<float>(options.presence_penalty));
  sampling.option("--frequency-penalty", "X", "From -2 to 2; 0 is none", number<float>(options.frequency_penalty));
  sampling.option("--dry-multiplier", "X", "DRY, a penalty against loops, such as 0.8; 0 is none",
                  number<float>(options.dry_multiplier));
  sampling.option("--dry-base", "X", "DRY grows by this factor with each token of a repeat (default: 1.75)",
                  number<float>(options.dry_base));
  sampling.option("--dry-allowed-length", "N", "DRY lets a repeat have N tokens (default: 2)",
                  number<int>(options.dry_allowed_length, 0));
  sampling.option("--dry-penalty-last-n", "N", "DRY searches the last N tokens (default: -1, which is all)",
                  number<int>(options.dry_penalty_last_n, -1));
  sampling.option("--dry-sequence-breaker", "TEXT",
                  "For DRY, a repeat starts after this, or 'none' (repeatable; default: a line break, :, \" and *)",
                  [&](const std::string& text) {
                    if (!options.dry_sequence_breakers) options.dry_sequence_breakers.emplace();
                    if (text != "none") options.dry_sequence_breakers->push_back(text);
                  });
  sampling.option("--logit-bias", "ID=X", "Add X, from -100 to 100, to a token's logit (repeatable)",
                  [&](std::string_view text) {
                    const std::size_t equals = text.find('=');
                    if (equals == std::string_view::npos)
                      refuse("expected ID=BIAS, such as 42=-100, found '{}'", printable(text));
                    options.logit_bias[parse_number<TokenId>(text.substr(0, equals), 0)] =
                        parse_number<float>(text.substr(equals + 1));
                  });
  sampling.option("--stop", "TEXT", "End an answer before this text (up to 256 times)",
                  [&](const std::string& text) { options.stop.push_back(text); });
  sampling.option("--allowed-token-ids", "ID,...", "Draw no other tokens (repeatable)", [&](std::string_view text) {
    for (const std::string_view id : split_at(text, ','))
      options.allowed_token_ids.push_back(parse_number<TokenId>(trimmed(id), 0));
    if (text.empty()) refuse("expected token ids, such as 42,43, found none");
  });
  sampling.option("--bad-words", "WORD", "Rule out this word (repeatable)",
                  [&](const std::string& text) { options.bad_words.push_back(text); });
  sampling.option("--adapter", "NAME", "The --lora adapter for requests that name neither another nor the base",
                  name(options.adapter));
  sampling.flag("--include-stop-str-in-output", "Keep the stop string in the answer", options.includes_stop);
  sampling.flag("--no-skip-special-tokens", "Keep special tokens in the answer", options.shows_special_tokens);
  sampling.flag("--ignore-eos", "Go on past the end of the answer", options.ignore_eos);
}

void check_adapter(const std::string& name, const LoadOptions& load) {
  if (!name.empty() && std::ranges::count(load.adapters, name, &Adapter::name) == 0)
    refuse("--adapter is '{}', and no --lora has that name", printable(name));
}

bool settle_adapter(std::string& name, const LoadOptions& load) {
  check_adapter(name, load);
  const bool is_implied = name.empty() && load.adapters.size() == 1;
  if (is_implied) name = load.adapters.front().name;
  return is_implied;
}

void add_chat_options(CLI::App& app, ServingOptions& serving, request::Defaults& settings) {
  add_table(app, options::chat_table(serving, settings));
}

void add_image_options(CLI::App& app, request::ImageSettings& settings) {
  add_table(app, options::image_table(settings));
}

}  // namespace braid::cli
