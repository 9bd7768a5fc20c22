#include "layers/vision/encoding.h"

#include <algorithm>

#include "base/error.h"
#include "layers/rope.h"

namespace braid {
namespace {

// A longer part is run in slices of so many patches, which bounds the scratch memory.
constexpr int kSlicePatches = 384;
// What a multiplication of floats costs, in those of 8-bit codes.
constexpr double kFloatEffort = 3;

DenseCache cache_for(const TowerSettings& settings, int patches, Address memory = {}) {
  return {settings.heads, settings.head_size(), settings.key_type, patches, memory};
}

std::uint64_t working_bytes(const Device& device, const TowerSettings& settings, int patches) {
  return device.bytes_of_rows(patches, settings.width) + device.bytes_of_rows(patches, settings.head_size()) +
         device.bytes_of(cache_for(settings, patches));
}

double effort_of(const Linear& linear) {
  const Matrix& matrix = linear.matrix;
  return (code_bits(matrix.format) == 0 ? kFloatEffort : 1) * matrix.outputs * matrix.inputs;
}

PatchFormat patch_format(const TowerSettings& settings) {
  PatchFormat format{settings.patch_side, settings.frames / settings.patch_parts};
  for (int channel = 0; channel < kChannels; ++channel) {
    format.factors[channel] = settings.pixel_scale / settings.deviation[channel];
    format.offsets[channel] = settings.mean[channel] / settings.deviation[channel];
  }
  return format;
}

// The first half of the pairs turns by the row, and the second by the column.
RopeTable patch_rope(const TowerSettings& settings) {
  const int dimensions = settings.head_size() / 2;
  const std::vector<float> half = rope_frequencies(settings.rope_theta, dimensions);
  RopeTable rope;
  for (const std::uint8_t axis : {1, 2}) {
    rope.frequencies.insert(rope.frequencies.end(), half.begin(), half.end());
    rope.axes.resize(rope.frequencies.size(), axis);
  }
  return rope;
}

}  // namespace

EncoderShape Encoding::shape(const Device& device, const TowerSettings& settings, const TowerWeights& weights) {
  constexpr int kSampleTokens = 256;  // so that no padding counts
  const double patches = settings.token_patches();
  EncoderShape shape{
      .stages = {{patches * settings.patch_parts * effort_of(weights.patch_parts.front())}},
      .working_token_bytes = working_bytes(device, settings, kSampleTokens * settings.token_patches()) / kSampleTokens,
      .result_token_bytes = device.bytes_of_rows(1, settings.output_size)};
  for (const TowerWeights::Block& block : weights.blocks) {
    shape.stages.push_back({patches * std::ssize(block.qkv) * effort_of(block.qkv.front())});
    shape.stages.push_back({patches * (effort_of(block.output) + effort_of(block.up) + effort_of(block.down)),
                            patches * patches * 2 * settings.width * kFloatEffort});
  }
  shape.stages.push_back({effort_of(weights.merger_up) + effort_of(weights.merger_down)});
  return shape;
}

void Encoding::rehearse(Device& counter, const TowerSettings& settings, const TowerWeights& weights) {
  const int tokens = kSlicePatches / settings.token_patches(), token_side = settings.patch_side * settings.merge_side;
  const auto picture = std::make_shared<const Picture>(Picture{tokens * token_side, token_side});
  Encoding encoding(counter, settings, weights, *picture);
  const auto stages = std::ssize(shape(counter, settings, weights).stages);
  for (int stage = 0; stage < stages; ++stage)
    encoding.run({.picture = picture, .stage = stage, .token_count = tokens});
}

Encoding::Encoding(Device& device, const TowerSettings& settings, const TowerWeights& weights, const Picture& picture)
    : device_(device),
      settings_(settings),
      weights_(weights),
      rows_(picture.height / settings.patch_side),
      columns_(picture.width / settings.patch_side) {
  BRAID_CHECK(picture.width % (settings.patch_side * settings.merge_side) == 0 &&
              picture.height % (settings.patch_side * settings.merge_side) == 0);
  const int patches = rows_ * columns_, tokens = patches / settings.token_patches();
  working_memory_ = device.allocate(working_bytes(device, settings, patches), "an image's activations");
  result_memory_ = device.allocate(device.bytes_of_rows(tokens, settings.output_size), "an image's tokens");
  hidden_ = device.rows_at(working_memory_->address(), patches, settings.width);
  angles_ = device.rows_at(hidden_.slice(patches, 0).data, patches, settings.head_size());
  cache_ = cache_for(settings, patches, angles_.slice(patches, 0).data);
  result_ = device.rows_at(result_memory_->address(), tokens, settings.output_size);
}

void Encoding::run(const EncodingPart& part) {
  const int last_stage = 2 * settings_.depth + 1, patches = settings_.token_patches();
  const int end = (part.first_token + part.token_count) * patches, slice = kSlicePatches / patches * patches;
  BRAID_CHECK(end <= hidden_.count);
  for (int first = part.first_token * patches; first < end; first += slice) {
    const Scratch::Scope scope(device_.scratch());
    const Rows hidden = hidden_.slice(first, std::min(slice, end - first));
    if (part.stage == 0) {
      embed(*part.picture, first, hidden);
    } else if (part.stage == last_stage) {
      merge(first, hidden);
    } else if (part.stage % 2 == 1) {
      open_block(weights_.blocks[part.stage / 2], first, hidden);
    } else {
      close_block(weights_.blocks[part.stage / 2 - 1], first, hidden);
    }
  }
  device_.finish();
  if (part.stage == last_stage && end == hidden_.count) working_memory_.reset();
}

Position Encoding::patch_at(int index) const {
  const int side = settings_.merge_side, token = index / (side * side), inside = index % (side * side);
  const int token_columns = columns_ / side;
  return {0, token / token_columns * side + inside / side, token % token_columns * side + inside % side};
}

// The learned grid is stretched over the picture, corner to corner.
RowBlend Encoding::learned_position(const Position& patch) const {
  const int side = settings_.grid_side;
  const auto neighbours = [&](int index, int count) {
    const double place = static_cast<double>(index) * (side - 1) / std::max(count - 1, 1);
    const auto before = static_cast<int>(place);
    const auto share = static_cast<float>(place - before);
    return std::array{RowShare{before, 1 - share}, RowShare{std::min(before + 1, side - 1), share}};
  };
  const auto [above, below] = neighbours(patch[1], rows_);
  const auto [left, right] = neighbours(patch[2], columns_);
  const auto corner = [&](RowShare row, RowShare column) {
    return RowShare{row.row * side + column.row, row.share * column.share};
  };
  return {corner(above, left), corner(above, right), corner(below, left), corner(below, right)};
}

// Each row of the result has `joined` rows of `input`, side by side.
Rows Encoding::normalized(const LayerNorm& norm, Rows input, int joined) const {
  const Rows output = device_.take_rows(input.count / joined, input.width * joined);
  for (int index = 0; index < joined; ++index)
    device_.layer_norm(norm, input.every(joined, index), output.columns(index * input.width, input.width));
  return output;
}

void Encoding::embed(const Picture& picture, int first_patch, Rows hidden) const {
  std::vector<Position> patches(hidden.count);
  std::vector<RowBlend> blends(hidden.count);
  for (int row = 0; row < hidden.count; ++row) {
    patches[row] = patch_at(first_patch + row);
    blends[row] = learned_position(patches[row]);
  }
  const Rows pixels = device_.take_rows(hidden.count, settings_.patch_inputs());
  device_.read_patches(picture, patch_format(settings_), patches, pixels);
  device_.blend_rows(weights_.positions, blends, hidden);
  device_.write_angles(patch_rope(settings_), patches, angles_.slice(first_patch, hidden.count));
  for (const Linear& part : weights_.patch_parts) device_.project(pixels, nullptr, {{&part, hidden, true}});
}

void Encoding::open_block(const TowerWeights::Block& block, int first_patch, Rows hidden) const {
  const Rows qkv = device_.take_rows(hidden.count, 3 * settings_.width);
  const Rows inputs = normalized(block.attention_norm, hidden);
  int first = 0;
  for (const Linear& part : block.qkv) {
    device_.project(inputs, nullptr, {{&part, qkv.columns(first, part.matrix.outputs)}});
    first += part.matrix.outputs;
  }
  device_.store_dense(cache_, first_patch, qkv, angles_.slice(first_patch, hidden.count));
}

void Encoding::close_block(const TowerWeights::Block& block, int first_patch, Rows hidden) const {
  const Rows heads = device_.take_rows(hidden.count, settings_.width);
  device_.attend_dense(cache_, first_patch, heads);
  device_.project(heads, nullptr, {{&block.output, hidden, true}});
  const Rows inner = device_.take_rows(hidden.count, settings_.inner_size);
  device_.project(normalized(block.mlp_norm, hidden), nullptr,
                  {{.linear = &block.up, .output = inner, .activation = Activation::kGeluTanh}});
  device_.project(inner, nullptr, {{&block.down, hidden, true}});
}

void Encoding::merge(int first_patch, Rows hidden) const {
  const Rows joined = normalized(weights_.merger_norm, hidden, settings_.token_patches());
  const Rows inner = device_.take_rows(joined.count, joined.width);
  device_.project(joined, nullptr, {{.linear = &weights_.merger_up, .output = inner, .activation = Activation::kGelu}});
  device_.project(inner, nullptr,
                  {{&weights_.merger_down, result_.slice(first_patch / settings_.token_patches(), joined.count)}});
}

}  // namespace braid
