// The part of indexed attention that picks, for each token, the groups of earlier tokens that it attends to.
#pragma once

#include "layers/sublayer.h"

namespace braid {

// A group's key is the mean of its tokens' keys, normalised, and turned as at its first token. The keys and angles of
// the last few tokens are fixed states, so a sequence can be resumed, or a draft taken back, inside a group.
class Indexer {
 public:
  struct Settings {
    int heads = 0;
    int key_size = 0;
    int group_tokens = 0;
    int chosen_groups = 0;
    int angle_count = 0;  // cosines and sines
    NormStyle norms;
  };

  // `name` is what comes before ".index_qk_proj".
  Indexer(const std::string& name, int hidden_size, const AttentionShape& shape, const Settings& settings);

  void list_weights(WeightList& list);
  std::vector<StateDeclaration> states() const;

  // In these, the step's states start with its own, and `norm` is that of the input.
  void store(const Step& step, const RmsNorm* norm, Rows angles) const;
  // Once the rows are stored.
  ChosenGroups choose(const Step& step, const RmsNorm* norm, Rows angles) const;
  void replay(const Step& step) const;

 private:
  Settings settings_;
  GroupIndex index_;
  Joint joint_;
  Linear query_, key_;
  RmsNorm query_norm_, key_norm_;
};

}  // namespace braid
