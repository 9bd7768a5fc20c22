#include "layers/branches.h"

#include <iterator>

namespace braid {

Branches::Branches(std::vector<Branch> branches) : branches_(std::move(branches)), earlier_states_{0} {
  for (const Branch& branch : branches_)
    earlier_states_.push_back(earlier_states_.back() + branch.sublayer->states().size());
}

void Branches::list_weights(WeightList& list) {
  for (Branch& branch : branches_) {
    branch.sublayer->list_weights(list);
    list_norm(list, branch.norm);
  }
}

std::vector<StateDeclaration> Branches::states() const {
  std::vector<StateDeclaration> all;
  for (const Branch& branch : branches_) std::ranges::move(branch.sublayer->states(), std::back_inserter(all));
  return all;
}

void Branches::run(const Step& step) const {
  Device& device = step.device;
  const int count = step.hidden.count, branches = static_cast<int>(branches_.size());
  const Rows results = device.take_rows(branches * count, step.hidden.width);
  for (int index = 0; index < branches; ++index) {
    const Scratch::Scope scope(device.scratch());
    branches_[index].sublayer->run(
        step.inner(step.hidden, results.slice(index * count, count), earlier_states_[index]));
  }
  if (!step.accumulates()) device.clear(step.output);
  for (int index = 0; index < branches; ++index) {
    const Branch& branch = branches_[index];
    const Rows result = results.slice(index * count, count);
    if (branch.norm) device.normalize(*branch.norm, 1, result, result);
    device.add(result, branch.gain, {}, step.output);
  }
}

void Branches::replay(const Step& step) const {
  for (std::size_t index = 0; index < branches_.size(); ++index)
    branches_[index].sublayer->replay(step.inner({}, {}, earlier_states_[index]));
}

void Branches::fetch_ahead(std::span<const RowTokens> tokens) const {
  for (const Branch& branch : branches_) branch.sublayer->fetch_ahead(tokens);
}

}  // namespace braid
