// A model as its config describes it. Its weights point nowhere until they are loaded.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "braid/options.h"
#include "layers/linear.h"
#include "layers/rope.h"
#include "layers/sublayer.h"

namespace braid {

struct Layer {
  std::string type;  // the config's word for it
  std::vector<std::unique_ptr<Sublayer>> sublayers;
};

struct Model {
  std::string type;
  int max_positions = 0;
  std::vector<TokenId> eos_tokens;  // the config's own, at both of its levels

  Linear embedding;
  Rope rope;
  std::vector<Layer> layers;
  RmsNorm final_norm;
  std::optional<Linear> own_head;  // else the embedding is the head too

  int vocab_size() const { return embedding.matrix.outputs; }
  int hidden_size() const { return embedding.matrix.inputs; }
  const Linear& head() const { return own_head ? *own_head : embedding; }
  LayerStates states() const;
  // Valid until the model moves.
  WeightList list_weights();

  // A checkpoint may have a head of its own although its config says that it is tied. As in transformers, it is used.
  void adopt_head(const Checkpoint& checkpoint);
};

}  // namespace braid
