// Has the disk bring the rows of a model's tables for the next part of each prompt, while the present part is computed.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "base/work_queue.h"
#include "models/model.h"
#include "plan/step.h"

namespace braid {

class TableFetcher {
 public:
  // The model outlives it.
  explicit TableFetcher(Model& model);

  // They change whenever a table may have. Empty if there is none.
  const std::string& stamps() const { return stamps_; }

  void open(SequenceId sequence, std::span<const TokenId> prompt);
  void close(SequenceId sequence) { prompts_.erase(sequence); }
  // Before each step.
  void fetch_for(const StepPlan& plan);

 private:
  struct Prompt {
    std::vector<TokenId> tokens;
    int fetched_tokens = 0;
  };

  std::vector<const Sublayer*> owners_;
  std::string stamps_;
  std::unordered_map<SequenceId, Prompt> prompts_;
  WorkQueue queue_{1};
};

}  // namespace braid
