// Qwen4: Qwen3.5's layers inside hyper-connections, with an index on the attention, and n-gram embeddings.
#include "base/json.h"
#include "layers/ngrams.h"
#include "models/qwen_parts.h"

namespace braid::families::qwen4 {
namespace {

constexpr int kMaxStreams = 64, kMaxGroupTokens = 64, kMaxChosenGroups = 1 << 16;

bool is_dense(const Blueprint& build) { return build.model.type == "qwen4" || build.model.type == "qwen4_text"; }

StreamSettings read_streams(const Blueprint& build) {
  const int streams = build.config.size("hc_count", std::min(kMaxStreams, kMaxExtent / build.hidden_size));
  if (streams == 1) build.config.refuse("hc_count", "must be above 1");
  return {build.hidden_size, streams, build.config.size("hc_lowrank"), build.norms};
}

Attention::Settings read_attention(Blueprint& build) {
  const Config& config = build.config;
  Attention::Settings attention = read_qwen_attention(build, 1);
  config.size_or("indexer_kv_heads", 1, 1);
  const int group_tokens = config.size("indexer_compress_ratio", kMaxGroupTokens);
  const int budget = config.size("indexer_budget", group_tokens * kMaxChosenGroups);
  if (budget % group_tokens != 0) config.refuse("indexer_budget", "must be a multiple of 'indexer_compress_ratio'");
  const Indexer::Settings indexer{.heads = config.size("indexer_n_heads", kMaxHeads),
                                  .key_size = config.size("indexer_head_dim", kMaxHeadSize),
                                  .group_tokens = group_tokens,
                                  .chosen_groups = budget / group_tokens,
                                  .angle_count = 2 * build.model.ropes[attention.rope.value_or(0)].pairs(),
                                  .norms = build.norms};
  if (indexer.key_size < indexer.angle_count)
    config.refuse("indexer_head_dim", fmt::format("must hold the {} dimensions that turn", indexer.angle_count));
  attention.indexer = indexer;
  return attention;
}

GatedDelta::Settings read_delta(const Blueprint& build) {
  GatedDelta::Settings delta = read_qwen_delta(build);
  const std::string gate = build.config.text_or("output_gate_type", "silu");
  if (gate != "silu" && gate != "sigmoid")
    build.config.refuse("output_gate_type", fmt::format("must be silu or sigmoid, found \"{}\"", printable(gate)));
  delta.activation = gate == "silu" ? Activation::kSilu : Activation::kSigmoid;
  return delta;
}

std::vector<std::int64_t> read_integers(const Config& config, std::string_view key, std::size_t count) {
  const Json* const list = config.raw(key);
  if (list == nullptr || !list->is_array() || list->size() != count ||
      !std::all_of(list->begin(), list->end(), [](const Json& item) { return item.is_number_integer(); }))
    config.refuse(key, fmt::format("must hold {} whole numbers", count));
  return list->get<std::vector<std::int64_t>>();
}

Ngrams::Settings read_ngrams(const Blueprint& build) {
  const Config& config = build.config;
  const std::vector<int> ends = config.ids(build.either({"ple_eos_token_id", "eos_token_id"}));
  if (ends.empty()) config.refuse("eos_token_id", "is missing, and the n-grams need it");
  Ngrams::Settings ngrams{.streams = read_streams(build),
                          .longest = config.size_or("ngram_size", 3, 1 + kEarlierTokens),
                          .length_heads = config.size_or("heads_per_ngram", 8, kMaxHeads),
                          .width = config.size_or("ple_embed_dim", build.hidden_size),
                          .taps = config.size_or("ple_conv_kernel_size", 4, kMaxTaps / (1 + kEarlierTokens)),
                          .end_token = ends.front()};
  if (ngrams.longest == 1) config.refuse("ngram_size", "must be above 1");
  if (ngrams.width % ngrams.heads() != 0)
    config.refuse("ple_embed_dim", fmt::format("must be a multiple of the {} n-gram heads", ngrams.heads()));
  if (config.has("layer_multipliers")) {  // as from GGUF
    ngrams.hash = {read_integers(config, "layer_multipliers", ngrams.longest),
                   read_integers(config, "ngram_heads_vocab_sizes", ngrams.heads()),
                   read_integers(config, "ngram_heads_offsets", ngrams.heads())};
  }
  return ngrams;
}

std::unique_ptr<Sublayer> connect(const Blueprint& build, std::string_view name, Branch branch) {
  return std::make_unique<HyperConnection>(build.in_layer(name), read_streams(build), std::move(branch.sublayer));
}

std::unique_ptr<Sublayer> make_mlp(const Blueprint& build) {
  return connect(build, "mlp_hyper_connection", make_qwen_mlp(build, std::nullopt, !is_dense(build), true));
}

void add_layers(Blueprint& build) {
  build.require_silu("hidden_act");
  build.model.mixer.emplace("hyper_connection_mixer", read_streams(build), false);
  const std::vector<int> ngram_layers = is_dense(build) ? std::vector<int>() : build.config.ids("ple_layer_ids");
  if (std::ranges::any_of(ngram_layers, [&](int number) { return number < 1 || number > build.layer_count(); }))
    build.config.refuse("ple_layer_ids", "must count the model's layers from 1");
  for (const std::string& type : read_qwen_layer_types(build)) {
    build.start_layer(type);
    if (std::ranges::count(ngram_layers, build.layer_index() + 1) > 0)
      build.add({std::make_unique<Ngrams>(build.in_layer("ple"), read_ngrams(build))});
    build.add(
        {connect(build, "attn_hyper_connection",
                 type == kFullAttention ? build.make<Attention>(std::nullopt, "self_attn", read_attention(build))
                                        : build.make<GatedDelta>(std::nullopt, "linear_attn", read_delta(build)))});
    build.add({make_mlp(build)});
  }
}

DraftHead make_draft_head(Blueprint& build) {
  build.start_draft_layer();
  Attention::Settings attention = read_attention(build);
  attention.shape.skips_first_token = true;
  return {{read_streams(build), build.config.flag_or("mtp_joins_inputs", false)},
          connect(build, "attn_hyper_connection", build.make<Attention>(std::nullopt, "self_attn", attention)),
          make_mlp(build)};
}

}  // namespace

Family family() {
  return {.model_types = {"qwen4", "qwen4_text", "qwen4_exp", "qwen4_exp_text", "qwen4_moe", "qwen4_moe_text"},
          .add_layers = add_layers,
          .defaults = R"({"hc_count": 4, "indexer_budget": 2048, "indexer_compress_ratio": 4})",
          .norm_form = Vector::Form::kPlusOne,
          .make_draft_head = make_draft_head};
}

}  // namespace braid::families::qwen4
