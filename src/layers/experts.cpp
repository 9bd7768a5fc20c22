#include "layers/experts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace braid {

Experts::Experts(RmsNorm norm, const std::string& name, const Settings& settings)
    : settings_(settings),
      norm_(std::move(norm)),
      router_(name + ".gate", settings.expert_count, settings.hidden_size, false, Matrix::Role::kFloat),
      shared_gate_(name + ".shared_expert_gate", 1, settings.hidden_size, false, Matrix::Role::kFloat),
      shared_(name + ".shared_expert", {settings.hidden_size, settings.shared_inner_size}) {
  experts_.reserve(settings.expert_count);
  for (int index = 0; index < settings.expert_count; ++index) {
    experts_.emplace_back(fmt::format("{}.experts.{}", name, index),
                          MlpWeights::Settings{settings.hidden_size, settings.inner_size});
  }
}

void Experts::list_weights(WeightList& list) {
  list.add(norm_.weights);
  router_.list_weights(list);
  shared_gate_.list_weights(list);
  shared_.list_first_half(list);
  for (MlpWeights& expert : experts_) expert.list_first_half(list);
  shared_.down.list_weights(list);
  for (MlpWeights& expert : experts_) expert.down.list_weights(list);
}

ScratchNeed Experts::scratch_need() const {
  const int hidden = settings_.hidden_size, inner = settings_.inner_size, shared = settings_.shared_inner_size;
  ScratchNeed chosen = operand_need(hidden) + ScratchNeed::rows_of({inner}) + operand_need(inner) +
                       ScratchNeed{sizeof(Choice) + sizeof(int)};
  chosen.row_bytes *= settings_.chosen_count;
  return chosen + operand_need(hidden) + ScratchNeed::rows_of({settings_.expert_count, 1, shared, hidden}) +
         operand_need(shared) +
         ScratchNeed{.fixed_bytes = (settings_.expert_count + 2) * 2 * (sizeof(Product) + sizeof(int))};
}

// Softmax over all experts, cut to the best and normalised again, is softmax over the best. A tie goes to the lower
// index.
void Experts::route(const float* logits, std::span<Choice> choices) const {
  for (int expert = 0; expert < settings_.expert_count; ++expert) {
    int rank = std::min(expert, settings_.chosen_count);
    for (; rank > 0 && logits[expert] > choices[rank - 1].weight; --rank) {
      if (rank < settings_.chosen_count) choices[rank] = choices[rank - 1];
    }
    if (rank < settings_.chosen_count) choices[rank] = {expert, logits[expert], 0};
  }
  const float best = choices[0].weight;
  float total = 0;
  for (Choice& choice : choices) total += choice.weight = std::exp(choice.weight - best);
  for (Choice& choice : choices) choice.weight /= total;
}

void Experts::run(const Step& step) const {
  Workspace& workspace = step.workspace;
  const int count = step.hidden.count, chosen = settings_.chosen_count, hidden = settings_.hidden_size;
  const Rows logits = workspace.take_rows(count, settings_.expert_count), shared_gates = workspace.take_rows(count, 1);
  const Rows shared_inner = workspace.take_rows(count, shared_.inner_size()),
             shared_output = workspace.take_rows(count, hidden);

  // Experts may be stored in different formats, and which will run is not known yet.
  std::array<Product, 3> for_all{
      {{&router_, logits}, {&shared_gate_, shared_gates}, {&shared_.up, shared_inner, false, &shared_.gate}}};
  const Operand input = prepare(workspace, step.hidden, &norm_, {true, true, true});
  for (Product& product : for_all) product.input = input;
  multiply(workspace, for_all);

  const std::span<Choice> choices = workspace.take<Choice>(std::size_t{1} * count * chosen);
  workspace.for_each_row(Operation::kRouting, count,
                         [&](int row, int /*thread*/) { route(logits[row], choices.subspan(row * chosen, chosen)); });

  // A counting sort by expert, so that each expert's weights are read once for all of its tokens.
  const std::span<int> starts = workspace.take<int>(settings_.expert_count + 1),
                       rows = workspace.take<int>(choices.size());
  std::ranges::fill(starts, 0);
  for (Choice& choice : choices) choice.place = starts[choice.expert + 1]++;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (int index = 0; index < std::ssize(choices); ++index)
    rows[choices[index].place += starts[choices[index].expert]] = index / chosen;

  const Rows inner = workspace.take_rows(count * chosen, settings_.inner_size);
  const std::span<Product> products = workspace.take<Product>(settings_.expert_count + 1);
  // Returns products from the second on, one for each expert with tokens.
  const auto list_products = [&](const auto& product_of) {
    std::size_t used = 0;
    for (int expert = 0; expert < settings_.expert_count; ++expert) {
      const int first = starts[expert], tokens = starts[expert + 1] - first;
      if (tokens > 0) products[++used] = product_of(experts_[expert], first, tokens);
    }
    return products.subspan(1, used);
  };
  const auto give_rows = [](std::span<Product> listed, const Operand& all) {
    int first = 0;
    for (Product& product : listed)
      product.input = all.slice(std::exchange(first, first + product.output.count), product.output.count);
  };

  const std::span<Product> ups = list_products([&](const MlpWeights& expert, int first, int tokens) {
    return Product{&expert.up, inner.slice(first, tokens), false, &expert.gate};
  });
  const Operand gathered = gather(workspace, input, rows, forms_for(ups));
  give_rows(ups, gathered);
  multiply(workspace, ups);

  const Rows outputs = gathered.floats;
  const std::span<Product> downs = list_products([&](const MlpWeights& expert, int first, int tokens) {
    return Product{&expert.down, outputs.slice(first, tokens)};
  });
  give_rows(downs, prepare(workspace, inner, nullptr, forms_for(downs)));
  products[0] = {&shared_.down, shared_output};
  products[0].input = prepare(workspace, shared_inner, nullptr, forms_for(products.first(1)));
  multiply(workspace, products.first(1 + downs.size()));

  workspace.for_each_row(Operation::kRouting, count, [&](int row, int /*thread*/) {
    const auto add = [&](const float* values, float weight) {
      workspace.kernels().rows.blend(step.hidden[row], 1, values, weight, hidden);
    };
    for (const Choice& choice : choices.subspan(row * chosen, chosen)) add(outputs[choice.place], choice.weight);
    add(shared_output[row], 1 / (1 + std::exp(-shared_gates[row][0])));
  });
}

}  // namespace braid
