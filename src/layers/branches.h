// Sublayers that all read the same residual stream, and whose results are normalised or scaled before they join it.
#pragma once

#include <memory>
#include <optional>

#include "layers/sublayer.h"

namespace braid {

struct Branch {
  std::unique_ptr<Sublayer> sublayer;
  float gain = 1;
  std::optional<RmsNorm> norm;
};

class Branches final : public Sublayer {
 public:
  explicit Branches(std::vector<Branch> branches);

  void list_weights(WeightList& list) override;
  std::vector<StateDeclaration> states() const override;
  void run(const Step& step) const override;
  void replay(const Step& step) const override;
  void fetch_ahead(std::span<const RowTokens> tokens) const override;

 private:
  std::vector<Branch> branches_;
  std::vector<std::size_t> earlier_states_;  // for each branch
};

}  // namespace braid
