// Runs each token through its experts. Tokens are sorted by expert, so that each expert's weights are read once.
#include <algorithm>
#include <numeric>

#include "device/cpu/cpu_device.h"
#include "device/cpu/expert_turn.h"

namespace braid::cpu {
namespace {

// All choices of a step, ordered by expert.
struct SortedChoices {
  SortedChoices(Workspace& workspace, std::size_t experts, std::size_t choices)
      : starts(workspace.take<int>(experts + 1)),
        rows(workspace.take<int>(choices)),
        places(workspace.take<int>(choices)) {}

  // A counting sort.
  void sort(Rows experts) const {
    const auto expert_of = [&](int index) {
      return static_cast<int>(row_of(experts, index / experts.width)[index % experts.width]);
    };
    std::ranges::fill(starts, 0);
    for (int index = 0; index < std::ssize(places); ++index) places[index] = starts[expert_of(index) + 1]++;
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int index = 0; index < std::ssize(places); ++index)
      rows[places[index] += starts[expert_of(index)]] = index / experts.width;
  }

  std::span<int> starts;  // each expert's first place, and the end
  std::span<int> rows;    // for each place
  std::span<int> places;  // for each choice, row after row
};

}  // namespace

void CpuDevice::mix_experts(std::span<const MlpWeights> experts, Rows input, const RmsNorm* norm, Choices choices,
                            Rows sums) {
  const Scratch::Scope scope(scratch());
  const int chosen = choices.experts.width, count = input.count * chosen;
  const SortedChoices sorted(workspace_, experts.size(), count);
  const std::span<FedProduct> products = workspace_.take<FedProduct>(experts.size());
  const Operand tokens = Operand::for_input(workspace_, input, norm);
  const Operand gathered = Operand::of(workspace_, take_rows(count, input.width));
  const Operand inner = Operand::of(workspace_, take_rows(count, experts.front().inner_size()));
  if (workspace_.only_counts()) return;

  sorted.sort(choices.experts);
  std::optional<ExpertTurn> turn;
  if (experts.front().up.matrix.stays_on_disk) turn.emplace(experts).begin(sorted.starts, input.count);
  const auto multiply_half = [&](std::span<FedProduct> half) {
    turn ? turn->multiply(workspace_, half) : multiply_all(workspace_, half, Operation::kProducts);
  };
  // One for each expert that has tokens.
  const auto list_products = [&](const Operand& inputs, Rows outputs, const auto& product_of) {
    std::size_t used = 0;
    for (std::size_t expert = 0; expert < experts.size(); ++expert) {
      const int first = sorted.starts[expert], rows = sorted.starts[expert + 1] - first;
      if (rows > 0)
        products[used++] = {product_of(experts[expert], outputs.slice(first, rows)), inputs.slice(first, rows)};
    }
    return products.first(used);
  };

  const std::span<FedProduct> ups = list_products(gathered, inner.floats, first_half);
  tokens.prepare(workspace_, forms_for(ups), input, norm);
  gathered.gather(workspace_, forms_for(ups), tokens, sorted.rows);
  multiply_half(ups);

  const Rows results = gathered.floats;
  const std::span<FedProduct> downs = list_products(
      inner, results, [](const MlpWeights& expert, Rows output) { return Product{&expert.down, output}; });
  if (const auto& rotation = experts.front().down.matrix.rotation)
    rotate(*rotation, Turning::kForth, inner.floats, inner.floats);
  inner.prepare(workspace_, forms_for(downs));
  multiply_half(downs);

  workspace_.for_each_row(Operation::kRouting, sums.count, [&](int row) {
    for (int rank = 0; rank < chosen; ++rank) {
      workspace_.kernels().rows.blend(row_of(sums, row), 1, row_of(results, sorted.places[row * chosen + rank]),
                                      row_of(choices.weights, row)[rank], sums.width);
    }
  });
}

}  // namespace braid::cpu
