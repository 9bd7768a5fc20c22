#include "api/ollama/models.h"

#include <map>

#include "api/ollama/envelope.h"
#include "base/json.h"
#include "braid/version.h"
#include "checkpoint/hub/settings.h"
#include "load/adapter/folders.h"
#include "load/adapter/text.h"
#include "load/planned_model.h"
#include "load/pooling_setup.h"
#include "request/prepare.h"
#include "text/fill_in.h"

namespace braid::api {
namespace {

// Ollama too gives a far time to a model that stays.
constexpr std::int64_t kNeverExpires = 7'258'118'400;  // the year 2200

std::string ollama_time_of(std::int64_t seconds) {
  return ollama_time(std::chrono::system_clock::from_time_t(seconds));
}

// What only the files can tell is left empty, since a list must be quick.
Json ollama_details(const ModelListing& listing) {
  std::error_code gone;
  return {{"parent_model", listing.base},
          {"format", std::filesystem::is_regular_file(listing.path, gone) ? "gguf" : "safetensors"},
          {"family", ""},
          {"families", Json::array()},
          {"parameter_size", ""},
          {"quantization_level", ""}};
}

// Returns the number of parameters.
std::int64_t add_weight_details(const Checkpoint& checkpoint, Json& details) {
  std::map<std::string, std::int64_t> counts;  // by type
  std::int64_t total = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    counts[tensor.type_name] += element_count(tensor.shape);
    total += element_count(tensor.shape);
  }
  const auto millions = static_cast<double>(total) / 1e6;
  details["parameter_size"] =
      millions < 1000 ? fmt::format("{:.2f}M", millions) : fmt::format("{:.1f}B", millions / 1000);
  const auto commonest = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  if (commonest != counts.end()) details["quantization_level"] = commonest->first;
  return total;
}

// Clients that know no capabilities search Ollama's template for its variables.
void add_text_capabilities(const Tokenizer& tokenizer, const ChatFormat& format, Json& shown) {
  const auto add = [&](const char* capability, const char* variable, bool is_present) {
    if (!is_present) return;
    shown["capabilities"].push_back(capability);
    shown["template"].get_ref<std::string&>() += fmt::format("{{{{ .{} }}}}", variable);
  };
  add("completion", "Prompt", true);
  add("tools", "Tools", format.has_template());
  add("insert", "Suffix", find_fill_in(tokenizer, format).has_value());
  add("thinking", "Thinking", format.dialect().thinks);
}

}  // namespace

// Clients compare `version` to learn what the server can do.
Response ollama_version() { return {200, dump_json({{"version", "0.13.5"}, {"braid", version()}})}; }

Response list_ollama_models(const ModelHost& host, bool only_loaded) {
  Json models = Json::array();
  for (const ModelListing& listing : host.list()) {
    if (only_loaded && !listing.is_loaded()) continue;
    // Clients take it for the model's identity. It is no checksum, which would take minutes.
    const std::string digest =
        request::scoped_salt(listing.name, fmt::format("{} {}", listing.file_bytes, listing.modified_at));
    Json model{{"name", listing.name},
               {"model", listing.name},
               {"modified_at", ollama_time_of(listing.modified_at)},
               {"size", only_loaded ? listing.memory_bytes : listing.file_bytes},
               {"digest", digest},
               {"details", ollama_details(listing)}};
    if (only_loaded) {
      model["expires_at"] = ollama_time_of(listing.expires_at.value_or(kNeverExpires));
      model["size_vram"] = listing.card_bytes;
      model["context_length"] = listing.engine->context_tokens();
    }
    models.push_back(std::move(model));
  }
  return {200, dump_json({{"models", std::move(models)}})};
}

Response show_ollama_model(const ModelListing& listing) try {
  const std::unique_ptr<ModelSource> source = ModelSource::open(listing.path);
  const Engine* const engine = listing.engine.get();
  const LoadOptions& options = listing.options->load;
  const Model model = describe_model(*source, options);
  const int longest = std::min(model.pooling.max_tokens.value_or(model.max_positions), model.max_positions);
  Json details = ollama_details(listing);
  details["family"] = model.type;
  details["families"].push_back(model.type);
  const std::int64_t parameters = add_weight_details(source->checkpoint(), details);
  Json shown{
      {"modelfile", ""},
      {"parameters", ""},
      {"template", ""},
      {"details", std::move(details)},
      {"model_info",
       {{"general.architecture", model.type},
        {"general.basename", listing.name},
        {"general.parameter_count", parameters},
        {model.type + ".context_length", listing.context_tokens.value_or(options.max_model_len.value_or(longest))},
        {model.type + ".embedding_length", model.pooled_size()}}},
      {"capabilities", Json::array()},
      {"modified_at", ollama_time_of(listing.modified_at)}};
  const PoolingSettings& pooling = engine != nullptr ? engine->pooling() : model.pooling;
  if (pooling.task == PoolingSettings::Task::kEmbed) shown["capabilities"].push_back("embedding");
  if (pooling.generates && engine != nullptr) {
    add_text_capabilities(engine->tokenizer(listing.name), engine->chat_format(listing.name), shown);
    if (engine->vision()) shown["capabilities"].push_back("vision");
  } else if (pooling.generates) {
    TextParts text = source->text(model.eos_tokens);
    if (!listing.base.empty()) {
      const hub::OfflineScope offline;  // else a client could start the download of a newer revision
      LoadOptions own = options;
      std::erase_if(own.adapters, [&](const Adapter& adapter) { return adapter.name != listing.name; });
      text = adapter::read_texts(locate_adapters(own), text).at(0);
    }
    add_text_capabilities(text.tokenizer, adapt_format(text.chat_format, listing.options->serving), shown);
    if (find_vision({listing.path, source->config(), model, text.tokenizer, options, [] {}}).vision)
      shown["capabilities"].push_back("vision");
  }
  return {200, dump_json(shown)};
} catch (const std::exception&) {
  fail_for_client(listing.name, *listing.options);
}

std::string_view advise_on_missing_route(std::string_view path) {
  for (const char* start : {"/api/pull", "/api/push", "/api/create", "/api/copy", "/api/delete", "/api/blobs/"}) {
    if (path.starts_with(start))
      return ": no client changes the server's models. Use `braid pull`, `braid list` and `braid rm` there";
  }
  return {};
}

}  // namespace braid::api
