#include "layers/ngrams.h"

#include <cmath>

#include "base/error.h"

namespace braid {

Ngrams::Ngrams(const std::string& name, const Settings& settings)
    : settings_(settings),
      name_(name + ".ple_embedding."),
      table_(name_ + "ngram_embedding", settings.width / settings.heads()),
      key_norm_(settings.streams.norms.make(name + ".norm_key", settings.streams.width())),
      query_norm_(settings.streams.norms.make(name + ".norm_query", settings.streams.width())),
      convolution_norm_(settings.streams.norms.make(name + ".norm_conv", settings.streams.width())),
      key_(name + ".key_proj", settings.streams.width(), settings.width),
      value_(name + ".value_proj", settings.streams.hidden_size, settings.width, false, Matrix::Role::kSensitive),
      convolution_(name + ".conv1d", settings.streams.width(), settings.taps, false, settings.longest) {}

void Ngrams::list_weights(WeightList& list) {
  list.tables.push_back(&table_);
  list.rearrangements.emplace_back([this](Checkpoint& checkpoint) {
    use_hash(settings_.hash ? *settings_.hash : take_hash(checkpoint), checkpoint.source);
  });
  for (RmsNorm* norm : {&key_norm_, &query_norm_, &convolution_norm_}) list.add(norm->weights);
  convolution_.list_weights(list);
  key_.list_weights(list);
  value_.list_weights(list);
}

Ngrams::Hash Ngrams::take_hash(Checkpoint& checkpoint) const {
  const auto take = [&](const char* name, int count) {
    const auto found = checkpoint.tensors.extract(name_ + name);
    if (!found) {
      fail(ErrorKind::kBadCheckpoint, "{}: tensor '{}{}{}' is missing", checkpoint.source, printable(checkpoint.prefix),
           name_, name);
    }
    const Tensor& tensor = found.mapped();
    if (tensor.type_name != "I64" || tensor.shape != Shape{count}) {
      tensor.refuse(fmt::format("must be I64 of the shape [{}], found {} of {}", count, tensor.type_name,
                                to_string(tensor.shape)));
    }
    return tensor.read_integers();
  };
  return {take("layer_multipliers", settings_.longest), take("ngram_heads_vocab_sizes", settings_.heads()),
          take("ngram_heads_offsets", settings_.heads())};
}

void Ngrams::use_hash(Hash hash, const std::string& source) {
  constexpr std::int64_t kMostRows = std::int64_t{1} << 48;
  for (int head = 0; head < settings_.heads(); ++head) {
    const std::int64_t size = hash.sizes[head], offset = hash.offsets[head];
    if (size < 1 || size > kMostRows || offset < 0 || offset > kMostRows)
      fail(ErrorKind::kBadCheckpoint, "{}: n-gram head {} has the size {} and the offset {}", source, head, size,
           offset);
    table_.require_rows(offset + size);
  }
  hash_ = std::move(hash);
}

// The products wrap, and the remainder is never negative, as in PyTorch.
void Ngrams::find_rows(std::span<const RowTokens> tokens, std::vector<std::int64_t>& rows) const {
  rows.clear();
  if (hash_.multipliers.empty()) return;  // a rehearsal with no checkpoint
  for (const RowTokens& own : tokens) {
    std::uint64_t mixed = static_cast<std::uint64_t>(own.front()) * hash_.multipliers.front();
    bool has_ended = false;
    for (int back = 1, head = 0; back < settings_.longest; ++back) {
      has_ended = has_ended || own[back] == kNoToken || own[back] == settings_.end_token;
      mixed ^= static_cast<std::uint64_t>(has_ended ? settings_.end_token : own[back]) * hash_.multipliers[back];
      for (; head < back * settings_.length_heads; ++head) {
        const std::int64_t rest = static_cast<std::int64_t>(mixed) % hash_.sizes[head];
        rows.push_back(hash_.offsets[head] + (rest < 0 ? rest + hash_.sizes[head] : rest));
      }
    }
  }
}

void Ngrams::fetch_ahead(std::span<const RowTokens> tokens) const {
  std::vector<std::int64_t> rows;
  find_rows(tokens, rows);
  table_.fetch_ahead(rows);
}

void Ngrams::run(const Step& step) const {
  Device& device = step.device;
  const int streams = settings_.streams.streams;
  const Rows found = step.take(settings_.width), values = step.take(settings_.streams.hidden_size);
  const Rows keys = step.take(step.hidden.width), queries = step.take(step.hidden.width), gates = step.take(streams);
  find_rows(step.pass.tokens, rows_);
  device.look_up(table_, 0, rows_, found);
  device.project(found, nullptr, {{&key_, keys}, {&value_, values}});
  device.normalize(key_norm_, streams, keys, keys);
  device.normalize(query_norm_, streams, step.hidden, queries);
  device.match_streams(keys, queries, 1 / std::sqrt(static_cast<float>(values.width)), gates);

  const Rows gated = keys;
  device.clear(gated);
  device.add(values, 1, gates, gated);
  device.add(gated, 1, {}, step.hidden);
  device.normalize(convolution_norm_, streams, gated, gated);
  step.log.write(gated);
  convolution_.run(step, gated);
  device.add(gated, 1, {}, step.hidden);
}

}  // namespace braid
