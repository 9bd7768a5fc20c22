#include "cli/flags/serve.h"

#include "base/ascii.h"
#include "base/files.h"
#include "base/log.h"
#include "base/numbers.h"
#include "cli/flags/config_file.h"
#include "cli/flags/shared.h"
#include "cli/flags/variables.h"

namespace braid::cli {
namespace {

constexpr double kLongestSeconds = 1e8;
constexpr std::uint64_t kMaxKeyFileBytes = kMiB;

void add_key(http::Settings& settings, std::string_view key) {
  if (is_blank(key)) refuse("expected a key, found an empty one");
  settings.api_keys.emplace_back(trimmed(key));
}

void add_keys_of_file(http::Settings& settings, const std::string& path) {
  const std::size_t count = settings.api_keys.size();
  const std::string text = read_text_file(path, kMaxKeyFileBytes);
  for (const std::string_view line : split_at(text, '\n')) {
    if (!is_blank(line) && !trimmed(line).starts_with('#')) add_key(settings, line);
  }
  if (settings.api_keys.size() == count) refuse("{} holds no key", printable(path, 400));
}

void add_access_options(CLI::App& app, ServeCommand& command) {
  http::Settings& http = command.http;
  const Section access{app, "Access and limits"};
  access.option("--api-key", "KEY",
                "Demand this key on every route but /health and /\n(repeatable, each with its own cache; default: "
                "$BRAID_API_KEY)",
                [&](const auto& text) { add_key(http, text); });
  access.option("--api-key-file", "FILE",
                "The same for each line of this file, but for # comments (default: $BRAID_API_KEY_FILE)",
                [&](const auto& text) { add_keys_of_file(http, text); });
  access.option("--allowed-host", "NAME", "On loopback, also take this Host, such as a proxy's (repeatable)",
                [&](const auto& text) { name(http.allowed_hosts.emplace_back())(text); });
  access.toggle("enable-cors", "Let web pages of any origin call the server", http.enables_cors);
  access.option("--max-connections", "N",
                fmt::format("Connections with a request; more get 503 (default: {})", http.max_connections),
                number<int>(http.max_connections, 1));
  access.option("--max-queue", "N",
                fmt::format("Unfinished requests; more get 503 (default: {})", command.limits.max_claims),
                number<int>(command.limits.max_claims, 1));
  access.option("--client-timeout", "SECONDS",
                fmt::format("For sending a request, and a second more for each 16 KiB (default: {})",
                            http.client_timeout_seconds),
                number<double>(http.client_timeout_seconds, 0.01, kLongestSeconds));
  access.option("--drain-timeout", "SECONDS",
                fmt::format("For accepted requests to finish after SIGTERM (default: {})", http.drain_timeout_seconds),
                number<double>(http.drain_timeout_seconds, 0.0, kLongestSeconds));
  access.toggle("enable-log-requests",
                "Log every request, not only POSTs and errors, and with --log-level debug its body",
                http.logs_requests);
}

// Flags of transformers serve, which are taken. Each adds a remark that it is not needed.
void add_needless_options(CLI::App& app, Words& remarks) {
  const auto remark = [&remarks](const std::string& flag, const char* reason) {
    return [&remarks, flag, reason](const auto&...) {
      remarks.push_back(fmt::format("braid has no need of {}: {}", flag, reason));
    };
  };
  using Needless = std::initializer_list<std::pair<std::string, const char*>>;
  for (const auto& [flag, reason] : Needless{{"--attn-implementation", "it has its own kernels"},
                                             {"--api-server-count", "one process serves all connections"}}) {
    Section{app, ""}.option(flag, "", "", remark(flag, reason));
  }
  for (const auto& [word, reason] : Needless{{"compile", "it is compiled already"},
                                             {"cb-use-cuda-graph", "on a GPU it always uses graphs"},
                                             {"trust-remote-code", "it never runs a model's code"},
                                             {"input-validation", "it always checks requests"},
                                             {"non-blocking", "it is no Python thread"}}) {
    for (const std::string& flag : {"--" + word, "--no-" + word})
      app.add_flag_callback(flag, remark(flag, reason))->group("");
  }
  app.add_flag("--continuous-batching")->group("");
  app.add_flag_callback("--no-continuous-batching", remark("--no-continuous-batching", "batching changes no answer"))
      ->group("");
}

void add_transformers_options(CLI::App& app, ModelHost::Options& models) {
  const auto block_tokens = std::make_shared<std::int64_t>(256);  // transformers' default
  const Section other{app, "Other flags of transformers serve"};
  other.option("--cb-max-batch-tokens", "N", "The same as --max-batch-tokens",
               number<int>(models.load.max_batch_tokens, 1));
  Section{app, ""}.option("--cb-block-size", "", "",
                          [block_tokens](const std::string& text) { *block_tokens = parse_number<int>(text, 1); });
  other.option("--cb-num-blocks", "N", fmt::format("Size the cache for N blocks of {} tokens", *block_tokens),
               [&, block_tokens](const auto& text) {
                 models.serving.cache_tokens = *block_tokens * parse_number<int>(text, 1);
               });
  other.option("--cb-max-memory-percent", "X", "Give the cache this fraction of the free memory",
               [&](const auto& text) {
                 models.serving.cache_fraction = parse_number<double>(text);
                 if (*models.serving.cache_fraction <= 0 || *models.serving.cache_fraction > 1)
                   refuse("expected a fraction above 0 and up to 1, found '{}'", printable(text));
               });
  other.option("--decision-config", "FILE", "Labels and temperatures for /v1/systemone",
               [&](const auto& text) { models.decisions = DecisionSettings::read(text); });
}

// Those that each model may have of its own.
void add_model_options(CLI::App& app, ModelToServe& model) {
  const Section options{app, "Options"};
  options.option("--model-timeout", "SECONDS",
                 fmt::format("Unload a model that was idle so long, unless it is the only MODEL; -1 never does "
                             "(default: {} without MODEL, else -1)",
                             ModelHost::kIdleSeconds),
                 number<double>(model.hosted.idle_seconds, -1.0, kLongestSeconds));
  options.option("--default-seed", "N", "The same as --seed", number<std::uint64_t>(model.api.sampling.seed));
  add_sampling_options(app, model.api.sampling, "the context");
  add_chat_options(app, model.hosted.serving, model.api);
  Section{app, "Chat"}.option(
      "--reasoning-field",
      "Its name in a chat completion (default: reasoning_content, but reasoning for openai-agents)",
      one_of<const char*>(model.api.reasoning_field,
                          {{"reasoning_content", "reasoning_content"}, {"reasoning", "reasoning"}}));
  add_load_options(app, model.hosted.load);
  add_transformers_options(app, model.hosted);
}

// What the command line says of which models to serve.
struct Naming {
  Words models, served_names;
  std::string config;
};

void add_naming_options(CLI::App& app, Naming& naming) {
  add_models(app, model_help() + ". Give several to serve them all. With none, each request names a hub model",
             naming.models);
  const Section options{app, "Options"};
  options.option("--force-model", "MODEL", "Another way to give MODEL", [&](const std::string& text) {
    if (std::ranges::count(naming.models, text) == 0) name(naming.models.emplace_back())(text);
  });
  options.option("--served-model-name", "NAME",
                 "The name of MODEL in requests and replies; with several, give one for each",
                 [&](const std::string& text) { name(naming.served_names.emplace_back())(text); });
  options.option("--config", "FILE", "A JSON file of named models, each with its own options; see below",
                 name(naming.config));
}

void add_named_models(const Naming& naming, ServeCommand& command) {
  const std::size_t count = naming.models.size(), names = naming.served_names.size();
  if (names > 0 && count == 0) refuse("--served-model-name: it needs a MODEL");
  if (names > 0 && count > 1 && names != count)
    refuse("--served-model-name: expected one for each of the {} models, found {}", count, names);
  for (std::size_t index = 0; index < count; ++index) {
    ModelHost::Options& hosted = command.models.emplace_back(command.defaults).hosted;
    hosted.pinned = naming.models[index];
    hosted.served_name = names == 0 ? hosted.pinned : naming.served_names[names - count + index];
  }
}

void add_configured_models(const ConfigFile& config, const CLI::App& server, ServeCommand& command) {
  for (const ConfigFile::Model& listed : config.models()) {
    ModelToServe& model = command.models.emplace_back();
    CLI::App own;
    add_model_options(own, model);
    for (const char* flag : {"--log-level", "--log-format"}) own.remove_option(own.get_option(flag));
    model.hosted.own_flags = config.apply_to_model(listed, server, own);
    model.hosted.pinned = listed.source;
    model.hosted.served_name = listed.name;
    model.hosted.serving.is_from_hub = listed.is_hub_id;
  }
}

// Adapters and vision towers are made for one model.
void leave_files_to_first(std::vector<ModelToServe>& models) {
  for (std::size_t index = 1; index < models.size(); ++index) {
    auto& [hosted, api] = models[index];
    if (!hosted.own_flags.contains("--lora")) hosted.load.adapters.clear();
    if (!hosted.own_flags.contains("--adapter")) api.sampling.adapter.clear();
    if (!hosted.own_flags.contains("--mmproj")) hosted.load.mmproj.clear();
  }
}

// For the flags that neither the command line nor --config has given.
void apply_server_variables(CLI::App& app, ServeCommand& command) {
  const auto apply_to_address = [&](const char* variable, const char* flag) {
    if (app.count(flag) > 0) return;
    apply_variable(variable, *app.get_option(flag));
    command.address_origin += quote_variable(variable);
  };
  apply_to_address("BRAID_HOST", "--host");
  // Kubernetes gives this name to the address of a Service called braid.
  if (!read_variable("BRAID_PORT").value_or("").starts_with("tcp://")) apply_to_address("BRAID_PORT", "--port");
  if (app.count("--api-key") + app.count("--api-key-file") > 0) return;
  for (const auto& [variable, flag] :
       {std::pair{"BRAID_API_KEY", "--api-key"}, {"BRAID_API_KEY_FILE", "--api-key-file"}}) {
    apply_variable(variable, *app.get_option(flag));
    if (is_set_but_blank(variable)) command.http.blank_key_variable = variable;
  }
}

void finish_serve(CLI::App& app, const Naming& naming, ServeCommand& command) {
  std::optional<ConfigFile> config;
  if (!naming.config.empty()) config.emplace(naming.config).apply_to_server(app);
  add_named_models(naming, command);
  if (config) add_configured_models(*config, app, command);
  leave_files_to_first(command.models);
  command.limits.memory_bytes = command.defaults.hosted.load.memory_bytes;
  command.limits.gpu_memory_bytes = command.defaults.hosted.load.gpu_memory_bytes;
  constexpr int kAnyVocabulary = std::numeric_limits<int>::max();  // no model is loaded yet
  check_options(command.defaults.api.sampling, kAnyVocabulary);
  for (const ModelToServe& model : command.models) {
    try {
      check_options(model.api.sampling, kAnyVocabulary);
      check_adapter(model.api.sampling.adapter, model.hosted.load);
    } catch (const Error& error) {
      refuse("{}: {}", printable(model.hosted.served_name), error.what());
    }
  }
  apply_server_variables(app, command);
}

constexpr const char* kServeNotes = R"(Examples:
  braid serve Qwen/Qwen3.5-0.8B --port 9016 --cache-memory 4GiB
  braid serve Qwen/Qwen3.5-0.8B sentence-transformers/all-MiniLM-L6-v2 --memory 8GiB
  braid serve --config models.json

Several models share --memory, and take turns if they do not fit at once. In the file of --config, "models" has each
one's name and its MODEL. Other keys are the flags above, without their dashes. Paths are relative to the file.
  {
    "memory": "8GiB",
    "models": {
      "chat": {"model": "Qwen/Qwen3.5-0.8B", "temperature": 0.7, "no-vision": true},
      "coder": {"model": "coder.gguf", "max-model-len": 8192, "stop": ["END"]}
    }
  }
A switch is true or false, a repeatable flag takes a list, and null is the default. A model's own key wins over the
command line, that over the top of the file, and that over the variables. The file may have 256 KiB, and // comments.

GET /openapi.json describes every route and field. SIGTERM and SIGHUP drain the server, and Ctrl-C stops it at once.)";

}  // namespace

CLI::App* add_serve(CLI::App& parent, ServeCommand& command) {
  CLI::App& app = *parent.add_subcommand("serve", "Serve models over OpenAI's, Anthropic's and Ollama's HTTP APIs");
  const auto naming = std::make_shared<Naming>();
  add_naming_options(app, *naming);
  const Section options{app, "Options"};
  options.option("--host", "HOST",
                 fmt::format("The address to listen on (default: $BRAID_HOST, or {})", command.http.host),
                 name(command.http.host));
  options.option("--port", "PORT",
                 fmt::format("The port; 0 picks a free one (default: $BRAID_PORT, or {})", command.http.port),
                 number<int>(command.http.port, 0, std::numeric_limits<std::uint16_t>::max()));
  add_access_options(app, command);
  add_model_options(app, command.defaults);
  add_image_options(app, command.images);
  const auto remarks = std::make_shared<Words>();
  add_needless_options(app, *remarks);
  // They wait for --config, which may say how to log.
  app.callback([&app, naming, remarks, &command] {
    finish_serve(app, *naming, command);
    if (app.count("--cb-block-size") > 0)
      remarks->emplace_back("braid has no need of --cb-block-size: it is only the unit of --cb-num-blocks");
    for (const std::string& remark : *remarks) log_line(LogLevel::kWarning, remark);
  });
  return app.footer(kServeNotes);
}

}  // namespace braid::cli
