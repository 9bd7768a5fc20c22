// A multi-token prediction head: one more layer, which reads a token beside the model's result for the token before
// it, and so guesses the next one without the model.
#pragma once

#include <memory>

#include "layers/streams.h"

namespace braid {

// Its keys and values at a cache index depend on no later token, so the cache shares them like any others. The first
// token follows no result, so the attention must skip it.
//
// A result is the residual after the last norm. If that has several streams, it is all of them, before their mixer.
class DraftHead {
 public:
  struct Settings {
    StreamSettings streams;    // one, if the model has no hyper-connections
    bool joins_inputs = true;  // one matrix reads the embedding and the result side by side, and not one each
  };

  DraftHead(const Settings& settings, std::unique_ptr<Sublayer> attention, std::unique_ptr<Sublayer> mlp);

  void list_weights(WeightList& list);
  // The model's last result, and the attention's.
  std::vector<StateDeclaration> states() const;

  // Brings the states up to date. The step's rows are the model's results, and are overwritten.
  void follow(const Step& step, Rows embeddings) const;
  void replay(const Step& step) const;

  // Fills the step's rows with the model's last results. Each span is one draft, so no fixed state changes.
  static void recall(const Step& step) { step.device.shift(step.hidden, step.states.front()); }
  // Replaces each row with the head's own result for its token.
  void predict(const Step& step, Rows embeddings) const;
  // What the output head reads of such results. It may lie in the scratch.
  Rows read_out(Device& device, Rows results) const { return mixer_ ? mixer_->mix(device, results) : results; }

 private:
  Step join(const Step& step, Rows embeddings) const;

  int streams_;
  RmsNorm embedding_norm_, result_norm_;
  std::optional<RmsNorm> final_norm_;
  std::optional<StreamMixer> mixer_;
  std::optional<Linear> from_embedding_;
  Linear join_;
  std::unique_ptr<Sublayer> attention_, mlp_;
};

}  // namespace braid
