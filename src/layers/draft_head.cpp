#include "layers/draft_head.h"

#include <algorithm>
#include <iterator>

namespace braid {

DraftHead::DraftHead(const Settings& settings, std::unique_ptr<Sublayer> attention, std::unique_ptr<Sublayer> mlp)
    : streams_(settings.streams.streams),
      embedding_norm_(settings.streams.norms.make("mtp.pre_fc_norm_embedding", settings.streams.hidden_size)),
      result_norm_(settings.streams.norms.make("mtp.pre_fc_norm_hidden", settings.streams.width())),
      join_(settings.joins_inputs ? "mtp.fc" : "mtp.fc_hidden", embedding_norm_.size(),
            (settings.joins_inputs ? 2 : 1) * embedding_norm_.size()),
      attention_(std::move(attention)),
      mlp_(std::move(mlp)) {
  const int size = embedding_norm_.size();
  if (!settings.joins_inputs) from_embedding_.emplace("mtp.fc_embedding", size, size);
  if (streams_ == 1) final_norm_ = settings.streams.norms.make("mtp.norm", size);
  if (streams_ > 1) mixer_.emplace("mtp.hyper_connection_mixer", settings.streams, false);
}

void DraftHead::list_weights(WeightList& list) {
  list.add(embedding_norm_.weights);
  list.add(result_norm_.weights);
  list_norm(list, final_norm_);
  if (from_embedding_) from_embedding_->list_weights(list);
  join_.list_weights(list);
  attention_->list_weights(list);
  mlp_->list_weights(list);
  if (mixer_) mixer_->list_weights(list);
}

std::vector<StateDeclaration> DraftHead::states() const {
  std::vector<StateDeclaration> all{{.name = "hidden", .shape = {1, result_norm_.size()}}};
  std::ranges::move(attention_->states(), std::back_inserter(all));
  return all;
}

void DraftHead::follow(const Step& step, Rows embeddings) const {
  step.log.write(step.hidden);
  recall(step);
  attention_->remember(join(step, embeddings));
}

void DraftHead::replay(const Step& step) const {
  step.device.shift(step.log.read(), step.states.front());
  attention_->replay(step.inner({}, {}, 1));
}

void DraftHead::predict(const Step& step, Rows embeddings) const {
  const Step joined = join(step, embeddings);
  for (const Sublayer* sublayer : {attention_.get(), mlp_.get()}) {
    const Scratch::Scope scope(step.device.scratch());
    sublayer->run(joined);
  }
  if (final_norm_) step.device.normalize(*final_norm_, 1, step.hidden, step.hidden);
}

// Makes the step's rows the input of the layer, and returns the step as the layer sees it.
Step DraftHead::join(const Step& step, Rows embeddings) const {
  Device& device = step.device;
  const Scratch::Scope scope(device.scratch());
  const int size = embeddings.width;
  const Rows input = step.take(join_.matrix.inputs), joined = step.take(size);
  if (!from_embedding_) device.normalize(embedding_norm_, 1, embeddings, input.columns(0, size));
  device.normalize(result_norm_, streams_, step.hidden, step.hidden);
  for (int stream = 0; stream < streams_; ++stream) {
    const Rows own = step.hidden.columns(stream * size, size);
    device.gather(own, {}, input.columns(input.width - size, size));
    device.project(input, nullptr, {{&join_, joined}});
    device.gather(joined, {}, own);
  }
  if (from_embedding_) {
    device.project(embeddings, &embedding_norm_, {{&*from_embedding_, joined}});
    device.add(joined, 1, {}, step.hidden);
  }
  return step.inner(step.hidden, step.hidden, 1);
}

}  // namespace braid
