#include "checkpoint/match.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/arrange.h"

namespace braid {
namespace {

// It names every such type at once, so that the user need try only one other file.
[[noreturn]] void refuse_type(const Tensor& tensor, const Checkpoint& checkpoint) {
  std::set<std::string_view> others;
  for (const auto& [name, other] : checkpoint.tensors) {
    if (other.type == nullptr && other.type_name != tensor.type_name) others.insert(other.type_name);
  }
  tensor.refuse(fmt::format("has the type {}, which is not supported{}{}", tensor.type_name,
                            others.empty() ? "" : "; nor is ",
                            printable(fmt::format("{}", fmt::join(others, " or ")), 200)));
}

// "layers.12." for a tensor of that layer, "" for one of the text model's ends, and nothing for any other.
std::optional<std::string_view> layer_of(std::string_view name) {
  constexpr std::string_view kLayers = "layers.";
  if (name.starts_with(kLayers)) return name.substr(0, name.find('.', kLayers.size()) + 1);
  if (name.starts_with("embed_tokens.") || name.starts_with("norm.") || name.starts_with("lm_head.")) return "";
  return std::nullopt;
}

// A bias that the config does not mention would change the answers if it were dropped.
void check_leftovers(const Checkpoint& checkpoint, const std::set<std::string_view>& used) {
  std::set<std::optional<std::string_view>> used_layers, other_layers;
  for (const std::string_view name : used) used_layers.insert(layer_of(name));
  for (const auto& [name, tensor] : checkpoint.tensors) {
    // A head that is not used is a copy of the embedding.
    if (used.contains(name) || name == kHeadName || !layer_of(name) || name.ends_with("rotary_emb.inv_freq")) continue;
    if (used_layers.contains(layer_of(name))) tensor.refuse("has no place in the model that the config describes");
    other_layers.insert(layer_of(name));
  }
  if (!other_layers.empty()) {
    log(LogLevel::kWarning, "{}: ignoring {} layers beyond the config's 'num_hidden_layers'", checkpoint.source,
        other_layers.size());
  }
}

}  // namespace

void match_tensor(const Checkpoint& checkpoint, const std::string& name, const Shape& shape) {
  const Tensor* tensor = checkpoint.find(name);
  if (tensor == nullptr) {
    fail(ErrorKind::kBadCheckpoint, "{}: tensor '{}{}' is missing{}", checkpoint.source,
         name == kHeadName ? "" : printable(checkpoint.prefix), stored_name(checkpoint, name),
         name == kHeadName ? ", and the config does not set 'tie_word_embeddings'" : "");
  }
  if (tensor->type == nullptr) refuse_type(*tensor, checkpoint);
  if (tensor->type->name == kFloat8Name && !tensor->factors.values)
    tensor->refuse("is FP8, but has no 'weight_scale' or 'weight_scale_inv'");
  if (tensor->shape == shape) return;
  // A vector may have axes of length 1 around it, as Kimi's A_log has.
  if (shape.size() == 1 && std::ranges::count(tensor->shape, shape[0]) > 0 && element_count(tensor->shape) == shape[0])
    return;
  // MLX also shifts the norms, and nothing in the file says so.
  const bool is_mlx = shape.size() == 3 && tensor->shape == Shape{shape[0], shape[2], shape[1]};
  tensor->refuse(fmt::format("has the shape {}, but the config's sizes give {}{}", to_string(tensor->shape),
                             to_string(shape), is_mlx ? "; this is MLX's layout, so use the original checkpoint" : ""));
}

void match_tensors(const WeightList& weights, const Checkpoint& checkpoint) {
  std::set<std::string_view> used;
  for (const auto& entry : weights.matrices) {
    for (const Matrix* matrix : entry) {
      match_tensor(checkpoint, matrix->name, {matrix->outputs, matrix->inputs});
      used.insert(matrix->name);
    }
  }
  for (const Vector* vector : weights.vectors) {
    match_tensor(checkpoint, vector->name, vector->shape);
    used.insert(vector->name);
  }
  check_leftovers(checkpoint, used);
}

bool same_contents(const Tensor& left, const Tensor& right) {
  if (left.type != right.type || left.type == nullptr || left.shape != right.shape) return false;
  if (!left.lies_whole() || !right.lies_whole()) return false;
  if (left.file->is_remote() || right.file->is_remote()) return true;  // before a download, assume the smaller model
  const std::uint64_t total = left.type->bytes_of(element_count(left.shape));
  std::vector<std::byte> ours, theirs;
  for (std::uint64_t done = 0; done < total && ours == theirs; done += ours.size()) {
    ours.resize(std::min(total - done, kMiB));
    theirs.resize(ours.size());
    left.file->read(left.offset + done, ours);
    right.file->read(right.offset + done, theirs);
  }
  return ours == theirs;
}

}  // namespace braid
