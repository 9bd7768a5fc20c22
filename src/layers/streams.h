// Hyper-connections: the residual is several streams side by side. A sublayer reads a learned mix of them, and its
// result joins each with a weight of its own.
#pragma once

#include <memory>

#include "layers/sublayer.h"

namespace braid {

struct StreamSettings {
  int hidden_size = 0;
  int streams = 0;
  int rank = 0;  // the mix's weights pass through so few numbers
  NormStyle norms;

  int width() const { return streams * hidden_size; }
};

class StreamMixer {
 public:
  // `name` is what comes before ".hc_norm". Only one that `injects` gives gates.
  StreamMixer(const std::string& name, const StreamSettings& settings, bool injects);

  void list_weights(WeightList& list);
  // Takes the result from the scratch. `gates` gets a column for each stream.
  Rows mix(Device& device, Rows streams, Rows gates = {}) const;
  int streams() const { return streams_; }

 private:
  int streams_;
  RmsNorm norm_;
  Linear down_, up_;
  std::optional<Linear> inject_;
};

class HyperConnection final : public Sublayer {
 public:
  HyperConnection(const std::string& name, const StreamSettings& settings, std::unique_ptr<Sublayer> inner)
      : mixer_(name, settings, true), inner_(std::move(inner)) {}

  void list_weights(WeightList& list) override;
  std::vector<StateDeclaration> states() const override { return inner_->states(); }
  void run(const Step& step) const override;
  void replay(const Step& step) const override { inner_->replay(step); }
  void remember(const Step& step) const override;

 private:
  StreamMixer mixer_;
  std::unique_ptr<Sublayer> inner_;
};

}  // namespace braid
