#include "executor/table_fetcher.h"

#include <algorithm>
#include <new>

namespace braid {
namespace {

// Enough for the next step. A whole prompt's rows could push each other out of memory before their turn.
constexpr int kAheadTokens = 2048;

}  // namespace

TableFetcher::TableFetcher(Model& model) {
  for (const Layer& layer : model.layers) {
    for (const auto& sublayer : layer.sublayers) {
      WeightList list;
      sublayer->list_weights(list);
      if (list.tables.empty()) continue;
      owners_.push_back(sublayer.get());
      for (const StoredTable* table : list.tables) stamps_ += table->stamps();
    }
  }
}

void TableFetcher::open(SequenceId sequence, std::span<const TokenId> prompt) {
  if (!owners_.empty()) prompts_[sequence] = {{prompt.begin(), prompt.end()}};
}

void TableFetcher::fetch_for(const StepPlan& plan) {
  for (const Span& span : plan.spans) {
    const auto found = prompts_.find(span.sequence);
    if (found == prompts_.end()) continue;
    Prompt& prompt = found->second;
    const int first = std::max(prompt.fetched_tokens, span.cache_index);
    const int end =
        std::min(static_cast<int>(prompt.tokens.size()), span.cache_index + span.token_count + kAheadTokens);
    if (first >= end) continue;
    prompt.fetched_tokens = end;
    std::vector<RowTokens> rows(end - first);
    for (int index = first; index < end; ++index) {
      for (int back = 0; back <= kEarlierTokens; ++back)
        rows[index - first][back] = back <= index ? prompt.tokens[index - back] : kNoToken;
    }
    queue_.post([this, own = std::move(rows)] {
      try {
        for (const Sublayer* owner : owners_) owner->fetch_ahead(own);
      } catch (const std::bad_alloc&) {
        return;  // it is only an economy
      }
    });
  }
}

}  // namespace braid
