// Llama and its plain relatives. llama.cpp converts Mistral as `llama`, or as `mistral3` if it can see.
#include "checkpoint/gguf/architecture.h"

namespace braid::gguf::llama {
namespace {

void refuse_experts(Header& header, Json& config) {
  if (config["num_experts"] != 0)
    header.metadata.refuse(header.key("expert_count"), "makes this a Mixtral, which braid does not run");
}

void place_llama(Layout& layout) {
  layout.place(
      {{"attn_q", "self_attn.q_proj", Form::kAlternating}, {"attn_k", "self_attn.k_proj", Form::kAlternating}});
}

void add_phi(Header& header, Json& config) {
  const Tensor *for_long = header.find("rope_factors_long.weight"),
               *for_short = header.find("rope_factors_short.weight");
  if (for_long == nullptr && for_short == nullptr) return;
  if (for_long == nullptr || for_short == nullptr)
    (for_long == nullptr ? for_short : for_long)->refuse("needs the factors for both long and short contexts");
  Json& rope = config["rope_parameters"];
  const int dimensions = rope["rotary_dimensions"].get<int>();
  rope["rope_type"] = "longrope";
  rope["long_factor"] = Header::read_pairs(*for_long, dimensions);
  rope["short_factor"] = Header::read_pairs(*for_short, dimensions);
  header.copy({{"rope.scaling.attn_factor", "attention_factor"}}, rope);
}

void place_phi(Layout& layout) {
  layout.place({{"ffn_up", "mlp.gate_up_proj"}});
  layout.place_ends({{"rope_factors_long.weight", ""}, {"rope_factors_short.weight", ""}});
}

}  // namespace

std::vector<Architecture> architectures() {
  return {{"llama", "llama", refuse_experts, place_llama},
          {"mistral3", "llama", refuse_experts, place_llama},
          {"phi3", "phi3", add_phi, place_phi}};
}

}  // namespace braid::gguf::llama
