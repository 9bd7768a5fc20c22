#include "load/vision_setup.h"

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/formats.h"
#include "checkpoint/gguf/translate.h"
#include "checkpoint/hub/gguf_files.h"
#include "checkpoint/match.h"
#include "checkpoint/tower_files.h"
#include "models/vision.h"

namespace braid {
namespace {

namespace fs = std::filesystem;

std::optional<TokenId> find_image_token(const VisionSearch& search) {
  const std::optional<std::string_view> placeholder = image_placeholder(search.model.type);
  if (!placeholder) return std::nullopt;
  std::vector<TokenId> tokens = search.config.ids("image_token_id");
  if (tokens.empty()) tokens = search.tokenizer.encode(*placeholder, false);
  return tokens.size() == 1 && tokens[0] < search.model.vocab_size() ? std::optional(tokens[0]) : std::nullopt;
}

std::optional<TowerFiles> open_mmproj_in(const fs::path& folder, const fs::path& model) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored))
    names.push_back(entry.path().filename());
  const std::optional<std::string> name = hub::choose_mmproj(names, model.filename());
  return name ? std::optional(open_mmproj(folder / *name)) : std::nullopt;
}

std::optional<TowerFiles> open_mmproj_beside(const fs::path& model) {
  const fs::path folder = fs::absolute(model).parent_path();
  if (std::optional<TowerFiles> files = open_mmproj_in(folder, model)) return files;
  // A repository gives each large type a folder, and keeps one mmproj above them.
  return hub::is_named_as(model.filename(), folder.filename()) ? open_mmproj_in(folder.parent_path(), model)
                                                               : std::nullopt;
}

std::optional<TowerFiles> open_files(const VisionSearch& search) {
  if (!search.options.mmproj.empty()) return open_mmproj(search.options.mmproj);
  if (fs::is_directory(search.path)) return open_tower(search.path, search.config);
  if (search.config.flag_or(gguf::kHasTowerKey, false)) return open_mmproj(search.path);
  if (std::optional<TowerFiles> files = open_mmproj_beside(search.path)) return files;
  search.fetch_mmproj();
  return open_mmproj_beside(search.path);
}

// The tower is too small for 4 bits to save much.
void choose_tower_formats(TowerWeights& weights, const LoadOptions& options, const Checkpoint* checkpoint) {
  const bool is_coarse = options.quantization == Quantization::k4Bit;
  choose_formats(weights.list(), options.dtype, is_coarse ? Quantization::k8Bit : options.quantization, checkpoint);
}

FoundVision check(TowerFiles files, TokenId image_token, const VisionSearch& search) {
  const LoadOptions& options = search.options;
  VisionDescription description =
      describe_vision(files.tower, files.processor, search.model.hidden_size(), options.dtype);
  description.pictures.image_token = image_token;
  description.tower.patch_parts = files.patch_parts;
  description.tower.joins_qkv = files.joins_qkv;
  StoredTower tower{description.tower, TowerWeights(description.tower), std::move(files.checkpoint)};
  match_tensors(tower.weights.list(), tower.checkpoint);
  choose_tower_formats(tower.weights, options, &tower.checkpoint);
  return {description.pictures, std::move(tower)};
}

}  // namespace

VisionFinding find_vision(const VisionSearch& search) try {
  const std::optional<TokenId> image_token = find_image_token(search);
  if (!image_token && !search.options.mmproj.empty()) {
    fail(ErrorKind::kInvalidArgument,
         "--mmproj needs a Qwen3.5 or Qwen4 model with an image token, and this {} model is none", search.model.type);
  }
  if (!image_token) return {};
  if (!search.options.vision) return {.fault = "it was loaded with --no-vision"};
  if (std::optional<TowerFiles> files = open_files(search)) return {check(std::move(*files), *image_token, search)};
  return {.fault = fs::is_directory(search.path) ? "its checkpoint has no vision tower"
                                                 : "no mmproj file lies beside it, and --mmproj names none"};
} catch (const Error& error) {
  if (!search.options.mmproj.empty()) throw;
  log(LogLevel::kWarning, "the model will take no images, because {}", error.what());
  return {.fault = printable(error.what(), 400)};
}

std::uint64_t estimate_vision_bytes(const Config& config, const Model& model, const LoadOptions& options,
                                    Device& counter) try {
  const std::optional<Config> section = config.section("vision_config");
  if (!section || !options.vision || !image_placeholder(model.type)) return 0;
  const TowerSettings settings =
      describe_vision(*section, {Json::object(), {}}, model.hidden_size(), options.dtype).tower;
  StoredTower tower{settings, TowerWeights(settings)};
  choose_tower_formats(tower.weights, options, nullptr);
  return tower.total_bytes(counter);
} catch (const Error&) {
  return 0;
}

}  // namespace braid
