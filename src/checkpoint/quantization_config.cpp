#include "checkpoint/quantization_config.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"

namespace braid {
namespace {

std::optional<Config> quantization_section(const Config& config) {
  if (std::optional<Config> settings = config.section("quantization_config")) return settings;
  const std::optional<Config> text = config.section("text_config");
  return text ? text->section("quantization_config") : std::nullopt;
}

[[noreturn]] void refuse_kind(const Config& settings, std::string_view key, std::string_view kind) {
  std::string capitals = printable(kind);
  std::ranges::transform(capitals, capitals.begin(), [](unsigned char letter) { return std::toupper(letter); });
  settings.refuse(key,
                  fmt::format("is {}, and braid does not run {} checkpoints. Use the original model with "
                              "--quantization 4bit, its FP8 version, or a GGUF file such as owner/name-GGUF:Q4_K_M",
                              describe(*settings.raw(key)), capitals));
}

// The sections under `key`, whatever their names.
std::vector<Config> sections_of(const Config& settings, std::string_view key) {
  std::vector<Config> sections;
  const std::optional<Config> parent = settings.section(key);
  if (!parent) return sections;
  for (const auto& [name, value] : parent->whole().get_ref<const Json::object_t&>()) {
    if (const std::optional<Config> section = value.is_object() ? parent->section(name) : std::nullopt)
      sections.push_back(*section);
  }
  return sections;
}

// With no algorithm, only the cache of keys and values is quantised. AWQ and SVDQuant also change the inputs.
void check_modelopt(const Config& settings) {
  std::vector<Config> levels = sections_of(settings, "quantized_layers");
  levels.push_back(settings);
  for (const Config& level : levels) {
    const std::string algorithm = lower_case(level.text_or("quant_algo", "none"));
    const auto has = [&](const char* word) { return contains(algorithm, word); };
    if (std::ranges::none_of(std::array{"fp8", "fp4", "mixed", "none"}, has) || has("awq") || has("svd"))
      refuse_kind(level, "quant_algo", algorithm);
  }
}

void check_compressed_tensors(const Config& settings) {
  for (const Config& group : sections_of(settings, "config_groups")) {
    const std::optional<Config> weights = group.section("weights");
    if (weights && weights->text_or("type", "float") != "float")
      refuse_kind(*weights, "type", fmt::format("{}{}", weights->text("type"), weights->size_or("num_bits", 8)));
  }
  if (const Json* transforms = settings.raw("transform_config"); transforms != nullptr && !transforms->empty())
    settings.refuse("transform_config", "says that the weights are transformed in a way that braid cannot undo");
  const std::optional<Config> sparsity = settings.section("sparsity_config");
  if (sparsity && sparsity->text_or("format", "dense") != "dense") refuse_kind(*sparsity, "format", "sparse");
}

void check_section(const Config& settings) {
  if (!settings.has("quant_method") && settings.has("bits")) refuse_kind(settings, "bits", "MLX");
  // ModelOpt used to leave out its own name.
  const std::string method = settings.has("quant_algo") ? lower_case(settings.text_or("quant_method", "modelopt"))
                                                        : lower_case(settings.text("quant_method"));
  if (method.starts_with("modelopt")) return check_modelopt(settings.section("quantization").value_or(settings));
  if (method == "compressed-tensors" || method == "compressed_tensors") return check_compressed_tensors(settings);
  if (method != "fp8" && method != "fbgemm_fp8" && method != "mxfp8" && method != "mxfp4")
    refuse_kind(settings, "quant_method", method);
}

}  // namespace

Float8Block read_float8_block(const Config& config) {
  const std::optional<Config> settings = quantization_section(config);
  if (!settings) return {};
  std::vector<std::pair<Config, const char*>> places{{*settings, "weight_block_size"}};
  for (const Config& group : sections_of(*settings, "config_groups")) {
    if (const std::optional<Config> weights = group.section("weights"))
      places.emplace_back(*weights, "block_structure");
  }
  for (const auto& [level, key] : places) {
    if (!level.has(key)) continue;
    const std::vector<int> sides = level.ids(key);
    if (sides.size() != 2 || sides[0] == 0 || sides[1] == 0) level.refuse(key, "must be two sizes");
    return {sides[0], sides[1]};
  }
  return {};
}

bool check_quantization(const std::filesystem::path& folder, const Config& config) {
  if (const Json* mlx = config.raw("quantization"); mlx != nullptr && find_member(*mlx, "bits") != nullptr)
    refuse_kind(config.section("quantization").value_or(config), "bits", "MLX");
  const std::optional<Config> settings = quantization_section(config);
  if (settings) check_section(*settings);
  read_float8_block(config);
  const std::filesystem::path file = folder / "hf_quant_config.json";
  if (!is_present(file)) return settings.has_value();
  const Config nvidia = Config::read(file);
  check_modelopt(nvidia.section("quantization").value_or(nvidia));
  return true;
}

}  // namespace braid
