#include "options/table.h"

#include "base/ascii.h"
#include "base/files.h"
#include "base/json.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/numbers.h"
#include "base/split.h"
#include "checkpoint/hub/http.h"
#include "load/devices.h"
#include "request/fields.h"

namespace braid::options {
namespace {

constexpr int kFewestImagePixels = 32 * 32;
constexpr std::size_t kMostAdapterNameBytes = 256;

void add_variables(ServingOptions& serving, const Json& more) {
  Json variables = serving.template_variables ? *serving.template_variables : Json::object();
  variables.update(more);
  ChatFormat().with_variables(variables);  // checks them
  serving.template_variables = std::make_shared<const Json>(std::move(variables));
}

void add_domains(std::string_view list, std::vector<std::string>& domains) {
  if (list.empty()) refuse("expected a host, found none");
  for (const std::string_view given : split_at(list, ',')) {
    const std::string domain = lower_case(trimmed(given));
    const std::optional<hub::Url> url = hub::parse_url("http://" + domain);
    if (!url || !url->is_at(domain) || contains(domain, "*"))
      refuse("expected a host, such as example.com or example.com:8443, found '{}'; MODEL goes before this flag",
             printable(domain));
    domains.push_back(domain);
  }
}

Reader size_in(std::optional<std::uint64_t>& bytes) {
  return [&bytes](const std::string& text) { bytes = parse_bytes(text); };
}

Reader layer_count(std::optional<int>& count) {
  return [&count](const std::string& text) {
    if (text != "all" && text.find_first_not_of("0123456789") != std::string::npos)
      refuse("expected a whole number or all, found '{}'", printable(text));
    count = text == "all" ? std::numeric_limits<int>::max() : parse_number<int>(text, 0);
  };
}

Reader turn(bool& target, bool value) {
  return [&target, value](const std::string& /*nothing*/) { target = value; };
}

Adapter parse_adapter(const std::string& text) {
  const std::size_t equals = std::min(text.find('='), text.size());
  const std::string name = text.substr(0, equals);
  if (equals + 1 >= text.size() || is_blank(name) || printable(name, kMostAdapterNameBytes) != name)
    refuse("expected NAME=FOLDER, such as sql=./my-adapter, found '{}'", printable(text));
  // A shell expands no tilde after NAME=.
  const std::string source = text.substr(equals + 1);
  return {name, source.starts_with("~/") ? home_folder() + source.substr(1) : source};
}

Option choice(const char* name, const char* help, Choice choices) {
  return {name, std::move(choices.words), help, std::move(choices.read)};
}

Choice dtype_in(DType& target) {
  using enum DType;
  return one_of<DType>(target,
                       {{"auto", kAuto}, {"bfloat16", kBfloat16}, {"float16", kBfloat16}, {"float32", kFloat32}},
                       {{"half", kBfloat16}, {"float", kFloat32}});
}

Choice quantization_in(Quantization& target) {
  using enum Quantization;
  return one_of<Quantization>(target, {{"8bit", k8Bit}, {"4bit", k4Bit}, {"none", kNone}},
                              {{"bnb-8bit", k8Bit}, {"bnb-4bit", k4Bit}});
}

Choice kv_cache_dtype_in(KvCacheDType& target) {
  using enum KvCacheDType;
  return one_of<KvCacheDType>(target, {{"auto", kAuto}, {"int8", kInt8}, {"float16", kFloat16}, {"float32", kFloat32}});
}

Choice speculation_in(Speculation& target) {
  using enum Speculation;
  return one_of<Speculation>(target, {{"auto", kAuto}, {"off", kOff}, {"lookup", kLookup}, {"mtp", kMtp}});
}

Choice pooling_in(Pooling& target) {
  using enum Pooling;
  return one_of<Pooling>(target, {{"auto", kAuto}, {"mean", kMean}, {"cls", kFirst}, {"last", kLast}});
}

// Whether the processor runs the set shows at the load.
Choice kernels_in(std::string& target) {
  Meanings<std::string_view> sets;
  for (const char* set : {"avx512-vnni", "avx-vnni", "avx2", "arm-dotprod", "portable"}) sets.emplace_back(set, set);
  return one_of<std::string_view>(target, std::move(sets));
}

Choice log_level_choice() {
  using enum LogLevel;
  return one_of<LogLevel>(&set_log_level,
                          {{"debug", kDebug}, {"info", kInfo}, {"warning", kWarning}, {"error", kError}},
                          {{"trace", kDebug}, {"critical", kError}});
}

std::vector<Option> model_options(LoadOptions& load) {
  return {
      choice("dtype",
             "auto (the default) makes the weights 8-bit, and bfloat16 or float16 keeps them.\n"
             "float32 rounds nothing, not even cached keys and values",
             dtype_in(load.dtype)),
      choice("quantization", "What float weights become: Q8_0, Q4_K_M or no other (default: as --dtype says)",
             quantization_in(load.quantization)),
      choice("kv-cache-dtype", "Of cached keys and values (default: float16, or float32 with that --dtype)",
             kv_cache_dtype_in(load.kv_cache_dtype)),
      {"memory", "SIZE", "The most memory in all; experts that do not fit stay on disk (default: what is free)",
       size_in(load.memory_bytes)},
      {"cache-memory", "SIZE",
       "Memory for the states of all requests, such as 2GiB. On the CPU the default holds one\n"
       "full context and 32 requests of 4096 tokens, within half of what the weights leave",
       size_in(load.cache_memory_bytes)},
      {"max-model-len", "N", "The most tokens of a prompt and its answer (default: the model's, which is the most)",
       number<int>(load.max_model_len, 2)},
      {"max-batch-tokens", "N",
       "The most tokens in one step, up to 16384 (default: 512; 2048 on a GPU or with experts on disk)",
       number<int>(load.max_batch_tokens, 1)},
      {"threads", "N", "Threads that compute (default: one a physical core, within the process's limits)",
       number<int>(load.threads, 1, kMaxThreads)},
      choice("speculation", "Where drafts come from; they change only the speed (default: auto)",
             speculation_in(load.speculation)),
      {"lookup-memory", "SIZE",
       "Memory for earlier requests' text, a source of drafts (default: 64MiB; 0 keeps none).\n"
       "If it is given, a server also drafts from requests that have no cache_salt",
       [&](const std::string& text) { load.lookup_memory_bytes = text == "0" ? 0 : parse_bytes(text); }},
      choice("pooling", "What makes an embedding; with it a chat model embeds too (default: as the model's files say)",
             pooling_in(load.pooling)),
      {"mmproj", "FILE", "A GGUF vision tower (default: the model's own, or the one beside it)", name(load.mmproj)},
      {"lora", "NAME=FOLDER", "A PEFT LoRA adapter, for requests whose model is NAME (repeatable)",
       [&](const std::string& text) { load.adapters.push_back(parse_adapter(text)); }},
      {"no-vision", "", "Read no images, and keep no memory for them", turn(load.vision, false)},
      {"allow-special-token", "TOKEN", "Read this token in a message, and do not spell it out (repeatable)",
       [&](const std::string& text) { load.allowed_special_tokens.push_back(text); }},
      choice("kernels", "Force a set of kernels (default: $BRAID_KERNELS, or the fastest)", kernels_in(load.kernels)),
      {"no-weight-cache", "", "Keep no packed weights on disk", turn(load.keep_packed_weights, false)},
      {"weight-cache-size", "SIZE", "The most that all packed weights on disk take (default: 64GiB)",
       size_in(load.weight_cache_bytes)},
      {"preallocate", "", "Allocate the whole cache at start-up, and not as it is used", turn(load.preallocate, true)},
  };
}

}  // namespace

Table load_table(LoadOptions& load) {
  const std::vector<Option> gpu{
      {"device", "auto|cpu|cuda|cuda:N", "Where the model runs; a plain N is cuda:N (default: auto, which is the CPU)",
       [&](const std::string& text) {
         parse_device(text);
         load.device = text;
       }},
      {"gpu-layers", "all|N", "Layers whose weights are on the card (default: as many as fit)",
       layer_count(load.gpu_layers)},
      {"cpu-experts", "all|N", "Layers whose experts stay in host memory (default: as few as need to)",
       layer_count(load.cpu_experts)},
      {"gpu-memory", "SIZE", "The most of the card to use (default: what is free)", size_in(load.gpu_memory_bytes)},
  };
  const std::vector<Option> cache{
      {"no-prefix-cache", "", "Read every prompt from its start, and by default keep no text for drafts",
       turn(load.prefix_cache, false)},
      {"disk-cache", "DIR", "Keep what is evicted, and all at shutdown, here. It stores conversations",
       name(load.disk_cache)},
      {"disk-cache-size", "SIZE", "The most that the folder holds (default: 16GiB)", size_in(load.disk_cache_bytes)},
  };
  const std::vector<Option> process{
      choice("log-level", "The least that is logged (default: $BRAID_LOG_LEVEL, or info)", log_level_choice()),
  };
  return {{"Model and memory", model_options(load)}, {"GPU", gpu}, {"Prefix cache", cache}, {"Log", process}};
}

Table chat_table(ServingOptions& serving, request::Defaults& defaults) {
  const auto read_template = [&](const std::string& text) {
    ChatFormat::parse(Json::object(), {}).with_template(text);  // fails before a long load would
    serving.chat_template = text;
  };
  const auto read_variables = [&](const std::string& text) {
    const Json variables = request::parse_object(text);
    add_variables(serving, variables);
    if (const auto budget = read_integer(variables, "thinking_budget")) defaults.thinking_budget = budget;
  };
  const auto set_reasoning = [&](std::optional<bool> thinks) {
    if (thinks) add_variables(serving, {{"enable_thinking", *thinks}});
  };
  const std::vector<Option> chat{
      {"chat-template", "FILE", "A Jinja template to use in place of the model's", read_template},
      {"chat-template-kwargs", "JSON", "Variables for the template, unless a request gives them", read_variables},
      choice("reasoning", "Whether the model thinks (default: auto, which leaves it to the template)",
             one_of<std::optional<bool>>(set_reasoning, {{"on", true}, {"off", false}, {"auto", std::nullopt}})),
      {"thinking-budget", "N", "End the reasoning after N tokens (default: -1, which is no limit)",
       number<int>(defaults.thinking_budget, -1)},
  };
  return {{"Chat", chat}};
}

Table image_table(request::ImageSettings& images) {
  const std::vector<Option> limits{
      {"max-image-pixels", "N", fmt::format("Scale a larger image down to N pixels (default: {})", images.max_pixels),
       number<std::int64_t>(images.max_pixels, kFewestImagePixels)},
      {.name = "allowed-media-domains",
       .value_name = "HOST ...",
       .help = "Fetch the URLs of images from these hosts, and no subdomain (default: none)",
       .read = [&](const std::string& text) { add_domains(text, images.allowed_domains); },
       .takes_several = true},  // as vLLM's flag does
  };
  return {{"Images", limits}};
}

}  // namespace braid::options
