// gpt-oss: sliding and full attention in turn, with sinks, and experts whose gates are clamped.
#include <limits>

#include "checkpoint/views.h"
#include "models/family.h"

namespace braid::families::gpt_oss {
namespace {

constexpr const char* kDefaults = R"({
  "head_dim": 64, "attention_bias": true, "rms_norm_eps": 1e-5, "rope_theta": 150000, "max_position_embeddings": 131072,
  "swiglu_alpha": 1.702, "swiglu_limit": 7})";

// Gates and values alternate in one stack, and a stack of floats has its inputs first.
void cut_experts(const std::string& experts, Checkpoint& checkpoint) {
  for (const std::string part : {"gate_up_proj", "down_proj"}) {
    for (const std::string_view form : {"", ".weight", "_bias"}) {
      const auto found = checkpoint.tensors.extract(fmt::format("{}.{}{}", experts, part, form));
      if (!found) continue;
      const Tensor& stack = found.mapped();
      const bool is_bias = form == "_bias";
      if (std::ssize(stack.shape) != (is_bias ? 2 : 3) || stack.shape[0] > kMaxExperts)
        stack.refuse(fmt::format("has the shape {}, which is no stack of experts", to_string(stack.shape)));
      for (int expert = 0; expert < stack.shape[0]; ++expert) {
        const Tensor own = form.empty() ? transposed(stack.at(expert)) : stack.at(expert);
        const auto add = [&](std::string_view name, Tensor tensor) {
          checkpoint.add(fmt::format("{}.{}.{}.{}", experts, expert, name, is_bias ? "bias" : "weight"),
                         std::move(tensor));
        };
        if (part == "down_proj") {
          add(part, own);
          continue;
        }
        add("gate_proj", every_other_row(own, 0));
        add("up_proj", every_other_row(own, 1));
      }
    }
  }
}

// (u + 1) g sigmoid(alpha g) is (u / alpha + 1 / alpha) silu(alpha g).
Experts::Settings read_experts(const Blueprint& build) {
  const float alpha = build.gain("swiglu_alpha"), limit = build.gain("swiglu_limit");
  return {.hidden_size = build.hidden_size,
          .router = build.router(build.either({"num_experts", "num_local_experts"})),
          .expert = {.hidden_size = build.hidden_size,
                     .inner_size = build.config.size("intermediate_size"),
                     .has_bias = true,
                     .gate_gain = alpha,
                     .up_gain = 1 / alpha,
                     .limits = {alpha * limit, std::numeric_limits<float>::infinity(), limit / alpha, 1 / alpha}},
          .has_router_bias = true};
}

void add_layers(Blueprint& build) {
  if (!build.config.has("rope_scaling") && !build.config.has("rope_parameters"))
    build.config.refuse("rope_scaling", "is missing");
  build.model.renamings = {{"mlp.router", "mlp.gate"}};
  build.model.rearrange = [layers = build.layer_count()](Checkpoint& checkpoint) {
    for (int layer = 0; layer < layers; ++layer) cut_experts(fmt::format("layers.{}.mlp.experts", layer), checkpoint);
  };
  const auto type_of = [](int index) { return index % 2 == 0 ? kSlidingAttention : kFullAttention; };
  for (const std::string& type : build.layer_types({kFullAttention, kSlidingAttention}, type_of)) {
    build.start_layer(type);
    Attention::Settings attention = build.rotary_attention({type});
    attention.has_sinks = true;
    build.add(build.make<Attention>(build.norm("input_layernorm"), "self_attn", attention));
    build.add(build.make<Experts>(build.norm("post_attention_layernorm"), "mlp", read_experts(build)));
  }
}

std::optional<PublishedSampling> sampling(const Model& /*model*/) {
  return PublishedSampling{{.temperature = 1, .top_p = 1}};
}

}  // namespace

Family family() {
  return {.model_types = {"gpt_oss"}, .add_layers = add_layers, .defaults = kDefaults, .published_sampling = sampling};
}

}  // namespace braid::families::gpt_oss
