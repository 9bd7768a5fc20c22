// The command line: reads the flags into a command, runs it, and turns a failure into one message.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <functional>
#include <limits>
#include <span>

#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "braid/version.h"
#include "cli/bench.h"
#include "cli/cache.h"
#include "cli/generate.h"
#include "cli/inspect.h"
#include "cli/serve.h"
#include "engine/request.h"

namespace braid::cli {
namespace {

constexpr int kFailureStatus = 1, kUsageStatus = 2;
constexpr int kMaxThreads = 1024;
constexpr const char* kModelHelp = "A folder, a GGUF file, or a hub id: owner/name[@revision][:Q4_K_M]";

using Reader = std::function<void(const std::string&)>;
using Words = std::vector<std::string>;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kInvalidArgument, format, std::forward<Args>(args)...);
}

// CLI11's own conversions read "010" as 8 and "" as 0.
template <class Number>
Number parse_number(std::string_view text, Number low = std::numeric_limits<Number>::lowest(),
                    Number high = std::numeric_limits<Number>::max()) {
  Number value{};
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && rest == text.data() + text.size() && value >= low && value <= high) return value;
  if (std::is_floating_point_v<Number>) refuse("expected a number, found '{}'", printable(text));
  if (std::is_signed_v<Number> && low == std::numeric_limits<Number>::lowest()) {
    refuse("expected a whole number, found '{}'", printable(text));
  }
  refuse("expected a whole number from {} to {}, found '{}'", low, high, printable(text));
}

template <class Number, class Target, class... Bounds>
Reader number(Target& target, Bounds... bounds) {
  return [&target, bounds...](const std::string& text) { target = parse_number<Number>(text, bounds...); };
}

template <class Target>
Reader name(Target& target) {
  return [&target](const std::string& text) {
    if (text.empty()) refuse("expected a name, found an empty one");
    target = text;
  };
}

template <class Value>
Value choose(std::string_view text, std::initializer_list<std::pair<std::string_view, Value>> choices) {
  std::string names;
  for (const auto& [choice, value] : choices) {
    if (choice == text) return value;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", choice);
  }
  refuse("expected one of {}, found '{}'", names, printable(text));
}

// Options under one heading of --help. An empty heading hides them.
struct Section {
  CLI::App& app;
  std::string heading;

  // `read` gets each value as it was typed, in order, so the last one wins unless it keeps them all.
  void option(const std::string& names, const char* value_name, const std::string& help, Reader read) const {
    const auto read_all = [flag = names.substr(0, names.find(',')), read = std::move(read)](const Words& values) {
      try {
        std::ranges::for_each(values, read);
      } catch (const Error& error) {
        refuse("{}: {}", flag, error.what());
      }
      return true;
    };
    CLI::Option* added = app.add_option(names, CLI::callback_t(read_all), help)->type_name(value_name)->group(heading);
    if (added->nonpositional()) added->take_all();
  }

  void flag(const std::string& names, const std::string& help, bool& target) const {
    app.add_flag_callback(names, [&target] { target = true; }, help)->group(heading);
  }
};

void add_model(CLI::App& app, std::string& model) {
  Section{app, "Options"}.option("MODEL", "", kModelHelp, name(model));
  app.get_option("MODEL")->required();
}

void add_load_options(CLI::App& app, LoadOptions& load) {
  const Section model{app, "Model and memory"};
  model.option("--dtype", "TYPE", "auto (8-bit weights; the default), bfloat16 or float32", [&](const auto& text) {
    load.dtype =
        choose<DType>(text, {{"auto", DType::kAuto}, {"bfloat16", DType::kBfloat16}, {"float32", DType::kFloat32}});
  });
  model.option("--quantization", "KIND", "8bit (the default), 4bit or none", [&](const auto& text) {
    using enum Quantization;
    load.quantization = choose<Quantization>(
        text, {{"8bit", k8Bit}, {"4bit", k4Bit}, {"none", kNone}, {"bnb-8bit", k8Bit}, {"bnb-4bit", k4Bit}});
  });
  model.option("--cache-memory", "SIZE", "Memory for the states of all requests, such as 2GiB",
               [&](const auto& text) { load.cache_memory_bytes = parse_bytes(text); });
  model.option("--max-model-len", "N", "The most tokens of a prompt and its answer (default: the model's)",
               number<int>(load.max_model_len, 2));
  model.option("--max-batch-tokens", "N", "The most tokens in one step", number<int>(load.max_batch_tokens, 1));
  model.option("--threads", "N", "Threads that compute (default: one a core)",
               number<int>(load.threads, 1, kMaxThreads));
  model.option("--kernels", "SET", "Force avx512-vnni, avx-vnni, avx2, arm-dotprod or portable", name(load.kernels));
  app.add_flag_callback(
         "--no-weight-cache", [&load] { load.keep_packed_weights = false; }, "Keep no packed weights on disk")
      ->group(model.heading);
  model.flag("--preallocate", "Allocate the whole cache at start-up", load.preallocate);
  const Section cache{app, "Prefix cache"};
  app.add_flag_callback(
         "--no-prefix-cache", [&load] { load.prefix_cache = false; }, "Read every prompt from its start")
      ->group(cache.heading);
  cache.option("--disk-cache", "DIR", "Keep what is evicted, and all at shutdown, here. It stores conversations",
               name(load.disk_cache));
  cache.option("--disk-cache-size", "SIZE", "The most that the folder holds (default: 16GiB)",
               [&](const auto& text) { load.disk_cache_bytes = parse_bytes(text); });
  Section{app, "Options"}.option("--log-level", "LEVEL", "debug, info (the default), warning or error", [](auto& text) {
    using enum LogLevel;
    set_log_level(choose<LogLevel>(
        text, {{"debug", kDebug}, {"info", kInfo}, {"warning", kWarning}, {"error", kError}, {"critical", kError}}));
  });
}

// The engine checks the ranges.
void add_sampling_options(CLI::App& app, SamplingOptions& options) {
  const Section sampling{app, "Sampling (the model's generation config gives the defaults)"};
  sampling.option("--max-new-tokens", "N",
                  fmt::format("The most tokens of an answer ({} if the model sets none)", kDefaultMaxNewTokens),
                  number<int>(options.max_new_tokens, 0));
  sampling.option("--temperature", "X", "0 always takes the likeliest token", number<float>(options.temperature));
  sampling.option("--top-k", "N", "Keep the N likeliest tokens; 0 keeps all", number<int>(options.top_k));
  sampling.option("--top-p", "X", "Keep the likeliest tokens that add up to X", number<float>(options.top_p));
  sampling.option("--min-p", "X", "Keep tokens at least X times as likely as the best", number<float>(options.min_p));
  sampling.option("--seed", "N", "Make sampling repeatable", number<std::uint64_t>(options.seed));
  sampling.option("--repetition-penalty", "X", "Above 0; 1 is none", number<float>(options.repetition_penalty));
  sampling.option("--presence-penalty", "X", "From -2 to 2; 0 is none", number<float>(options.presence_penalty));
  sampling.option("--frequency-penalty", "X", "From -2 to 2; 0 is none", number<float>(options.frequency_penalty));
  sampling.option("--logit-bias", "ID=X", "Add X to a token's logit (repeatable)", [&](std::string_view text) {
    const std::size_t equals = text.find('=');
    if (equals == std::string_view::npos) refuse("expected ID=BIAS, such as 42=-100, found '{}'", printable(text));
    options.logit_bias[parse_number<TokenId>(text.substr(0, equals), 0)] = parse_number<float>(text.substr(equals + 1));
  });
  sampling.option("--stop", "TEXT", "End an answer before this text (repeatable)",
                  [&](const std::string& text) { options.stop.push_back(text); });
  sampling.flag("--ignore-eos", "Go on past the end of the answer", options.ignore_eos);
  sampling.option("-n,--n", "N", "Answers for each prompt", number<int>(options.n));
}

CLI::App* add_generate(CLI::App& parent, GenerateCommand& command) {
  CLI::App& app = *parent.add_subcommand("generate", "Answer many prompts at once, as JSON Lines in input order");
  const Section options{app, "Options"};
  options.option("MODEL", "", fmt::format("{} (default: {})", kModelHelp, kDefaultModel), name(command.model));
  // CLI11 would split a list's "[a, b]" in two, so the prompts after the first are left to take_positionals().
  options.option("PROMPT...", "", "Prompts; put -- before any that start with a dash",
                 [&](const std::string& text) { command.prompts.push_back(text); });
  options.option("--input,-i", "FILE", "Text with a prompt a line, or JSON Lines; - is standard input",
                 [&](const std::string& text) {
                   if (command.input) refuse("takes one file; to join several, pipe them to --input -");
                   name(command.input)(text);
                 });
  options.option("--input-format", "FORMAT", "auto (the default), text or jsonl", [&](const std::string& text) {
    using enum InputFormat;
    command.input_format = choose<InputFormat>(text, {{"auto", kAuto}, {"text", kText}, {"jsonl", kJsonLines}});
  });
  options.option("--output,-o", "FILE", "Where the answers go (default: standard output)", name(command.output));
  options.option("--samples", "N", "Ask N built-in questions, or take only the first N prompts",
                 number<std::int64_t>(command.samples, 1));
  options.flag("--raw", "Continue plain prompts as they are, without the chat template", command.raw);
  add_sampling_options(app, command.sampling);
  add_load_options(app, command.load);
  app.footer(R"(Examples:
  braid generate --samples 5
  braid generate Qwen/Qwen3.5-0.8B "Why is the sky blue?" --temperature 0
  braid generate ./my-model --input prompts.jsonl --output answers.jsonl)");
  return app.allow_extras();
}

// `extras` are the words that no option took, and `literals` those after "--".
void take_positionals(GenerateCommand& command, const Words& extras, const Words& literals) {
  for (const std::string& word : extras) {
    if (word.starts_with('-') && word.find_first_not_of("0123456789 \n", 1) == 1) {
      refuse("unknown option '{}'; if it is a prompt, put -- before it", printable(word));
    }
    command.prompts.push_back(word);
  }
  for (const std::string& word : literals) {
    if (command.model) {
      command.prompts.push_back(word);
    } else {
      name(command.model)(word);
    }
  }
  if (command.prompts.empty() && !command.input && !command.samples) {
    refuse("nothing to answer: give prompts after the model, --input FILE (- is standard input) or --samples N");
  }
}

// Keeps the command lines of `transformers serve` working. What tunes torch is ignored. What would change the answers,
// or who can read them, is refused rather than dropped.
void add_transformers_options(CLI::App& app, LoadOptions& load) {
  const Section hidden{app, ""};
  const auto ignore = [](const std::string& flag) {
    return [flag](const auto&...) { log(LogLevel::kWarning, "{} has no effect in braid", flag); };
  };
  for (const char* flag : {"--attn-implementation", "--model-timeout", "--cb-block-size", "--cb-num-blocks",
                           "--cb-max-memory-percent", "--api-server-count"}) {
    hidden.option(flag, "", "", ignore(flag));
  }
  for (const std::string flag : {"compile", "trust-remote-code", "cb-use-cuda-graph", "enable-log-requests",
                                 "input-validation", "non-blocking"}) {
    app.add_flag_callback("--" + flag, ignore("--" + flag))->group("");
    app.add_flag("--no-" + flag)->group("");
  }
  app.add_flag("--no-enable-cors")->group("");
  app.add_flag_callback("--no-continuous-batching", ignore("--no-continuous-batching"))->group("");
  app.add_flag_callback("--enable-cors", [] { refuse("--enable-cors: not supported"); })->group("");
  hidden.option("--cb-max-batch-tokens", "", "", number<int>(load.max_batch_tokens, 1));
  hidden.option("--device", "", "", [](const std::string& text) {
    if (text != "auto" && text != "cpu") refuse("braid runs on the CPU only, found '{}'", printable(text));
  });
  hidden.option("--reasoning", "", "", [](const std::string& text) {
    if (text != "auto") refuse("only auto is supported; send enable_thinking in a request's chat_template_kwargs");
  });
  constexpr std::array<std::pair<const char*, const char*>, 3> kUnsupported = {{
      {"--chat-template-kwargs", "send chat_template_kwargs with each request"},
      {"--default-seed", "send a seed with each request"},
      {"--decision-config", "there is no /v1/systemone"},
  }};
  for (const auto& [flag, advice] : kUnsupported) {
    hidden.option(flag, "", "", [text = advice](const std::string&) { refuse("not supported; {}", text); });
  }
}

CLI::App* add_serve(CLI::App& parent, ServeCommand& command) {
  CLI::App& app = *parent.add_subcommand("serve", "Serve a model over OpenAI's HTTP API");
  const Section options{app, "Options"};
  const Reader read_model = [&](const std::string& text) {
    if (!command.model.empty() && command.model != text) {
      refuse("one model can be served, found '{}' and '{}'", printable(command.model), printable(text));
    }
    name(command.model)(text);
  };
  options.option("MODEL", "", kModelHelp, read_model);
  options.option("--force-model", "MODEL", "Another way to give MODEL", read_model);
  options.option("--host", "HOST", fmt::format("The address to listen on (default: {})", command.host),
                 name(command.host));
  options.option("--port", "PORT", fmt::format("0 picks a free one (default: {})", command.port),
                 number<int>(command.port, 0, std::numeric_limits<std::uint16_t>::max()));
  app.add_flag("--continuous-batching")->description("Always on");
  add_load_options(app, command.load);
  add_transformers_options(app, command.load);
  return app.footer("Example:\n  braid serve Qwen/Qwen3.5-0.8B --port 9016 --cache-memory 4GiB");
}

CLI::App* add_inspect(CLI::App& parent, InspectCommand& command) {
  CLI::App& app = *parent.add_subcommand("inspect", "Show each layer's states, and how many requests fit in memory");
  add_model(app, command.model);
  Section{app, "Options"}.flag("--json", "Print JSON", command.json);
  add_load_options(app, command.load);
  return &app;
}

CLI::App* add_bench(CLI::App& parent, BenchCommand& command) {
  CLI::App& app = *parent.add_subcommand("bench", "Measure prefill, decode and batched decode");
  add_model(app, command.model);
  const Section options{app, "Options"};
  const auto count = [&](const char* flag, const char* help, int& target) {
    options.option(flag, "N", fmt::format("{} (default: {})", help, target), number<int>(target, 1));
  };
  count("--prompt-tokens", "The prompt of the prefill test", command.prompt_tokens);
  count("--new-tokens", "What each request of the decode tests generates", command.new_tokens);
  count("--requests", "How many requests the batched test runs at once", command.requests);
  count("--repeats", "Runs of each test; the median is reported", command.repeats);
  options.option("--depth", "N", "Tokens of context before the decode of one request", number<int>(command.depth, 0));
  options.flag("--profile", "Show the time of each operation, beside this machine's limits", command.profile);
  options.flag("--json", "Print JSON", command.json);
  add_load_options(app, command.load);
  return &app;
}

CLI::App* add_cache(CLI::App& parent, CacheCommand& command) {
  CLI::App& app = *parent.add_subcommand("cache", "List or clear the packed weights that are kept on disk");
  const Section options{app, "Options"};
  options.option("ACTION", "", "list (the default) or clear", [&](const std::string& text) {
    command.clears |= choose<bool>(text, {{"list", false}, {"clear", true}});
  });
  options.option("MODEL", "", "Only this model's", name(command.model));
  options.flag("--clear", "The same as clear", command.clears);
  options.flag("--json", "Print JSON", command.json);
  return &app;
}

// The command that `words` ask for. Throws CLI::ParseError or Error if they are wrong.
std::function<int()> parse(Words words) {
  CLI::App app("braid runs hybrid language models, such as Qwen3.5, on the CPU with continuous batching.", "braid");
  app.set_version_flag("--version", fmt::format("braid {}", version()));
  GenerateCommand to_generate;
  ServeCommand to_serve;
  InspectCommand to_inspect;
  BenchCommand to_bench;
  CacheCommand to_cache;
  const CLI::App* generating = add_generate(app, to_generate);
  const CLI::App* serving = add_serve(app, to_serve);
  const CLI::App* inspecting = add_inspect(app, to_inspect);
  add_bench(app, to_bench);
  const CLI::App* caching = add_cache(app, to_cache);
  app.require_subcommand(1)->footer("'braid COMMAND --help' lists a command's options.");

  if (words.empty()) refuse("expected a command: generate, serve, inspect, bench or cache");
  if (!words[0].starts_with('-') &&
      app.get_subcommands([&](const CLI::App* command) { return command->check_name(words[0]); }).empty()) {
    refuse("expected generate, serve, inspect, bench or cache, found '{}'", printable(words[0]));
  }
  // Inside a command, CLI11 takes "--" for the end of that command.
  Words literals;
  if (const auto dashes = std::ranges::find(words, "--"); words[0] == "generate" && dashes != words.end()) {
    literals.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::Success& help_or_version) {
    return [status = app.exit(help_or_version)] { return status; };
  }

  if (generating->parsed()) {
    take_positionals(to_generate, generating->remaining(), literals);
    check_options(to_generate.sampling, std::numeric_limits<int>::max());  // all that needs no model
    return [to_generate] { return generate(to_generate); };
  }
  if (serving->parsed()) {
    if (to_serve.model.empty()) refuse("MODEL is required");
    return [to_serve] { return serve(to_serve); };
  }
  if (inspecting->parsed()) return [to_inspect] { return inspect(to_inspect); };
  if (caching->parsed()) return [to_cache] { return cache(to_cache); };
  return [to_bench] { return bench(to_bench); };
}

int report(std::string_view message, int status) {
  std::fprintf(stderr, "braid: error: %s\n", repair_utf8(message).c_str());
  return status;
}

int run(const Words& words) {
  std::function<int()> command;
  try {
    command = parse(words);
  } catch (const std::runtime_error& error) {
    return report(fmt::format("{} (see --help)", printable(error.what(), 400)), kUsageStatus);
  }
  const int status = command();
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail(ErrorKind::kSystem, "cannot write to standard output: {}", errno_text(errno));
  }
  return status;
}

}  // namespace
}  // namespace braid::cli

int main(int count, char** arguments) {
  using namespace braid::cli;
  // A closed pipe or a file that has reached its limit is then an error that can be reported.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    braid::set_log_level(braid::LogLevel::kInfo);
    return run(Words(arguments + std::min(count, 1), arguments + count));
  } catch (const std::bad_alloc&) {
    return report("out of memory; try a smaller --cache-memory or a smaller model", kFailureStatus);
  } catch (const std::exception& error) {
    return report(error.what(), kFailureStatus);
  }
}
