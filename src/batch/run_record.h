// What an answer depends on: the model, the options and its row. Each answer in a file carries this record, so that
// --resume never puts answers of two kinds into one output.
#pragma once

#include <compare>
#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "batch/generate.h"
#include "batch/results.h"

namespace braid::batch {

struct ModelFacts {
  auto operator<=>(const ModelFacts&) const = default;

  std::string name;  // for people; it is not compared
  std::string digest;
  std::string tower_digest;  // empty if it has no vision tower, or if that is not known
  int context_tokens = 0;    // 0 if it is not known, or of no matter
};

// A difference is a clause for a message: "was written with --seed 5, and this run has --seed 6".
class RunRecord {
 public:
  // Reads the files that the options name: images, adapters and a template. Throws if it cannot.
  explicit RunRecord(const GenerateCommand& command);

  // Takes the record of the output's answer to `row`. Returns how it differs in all but its model and its row.
  std::optional<std::string> admit(const Json& record, const Row& row);
  // The output has an answer without a record, as release 565a4d7 wrote them.
  void admit_none() { has_gap_ = true; }
  bool has_gap() const { return has_gap_; }
  static bool is_of_row(const Json& record, const RowLabel& label);
  // Whether the row's image files are those that were answered. One that is gone cannot mislead, and so passes.
  bool has_images_of(const Json& record, const Row& row) const;
  // How many lines its row has.
  static int choices_in(const Json& record);
  // The name in the first record that was admitted.
  const std::optional<std::string>& kept_name() const { return kept_name_; }

  // Returns how the models of those records differ from this run's.
  std::optional<std::string> set_model(ModelFacts model);
  // For a new answer, once the model is set.
  Json of(const RowResult& result) const;

 private:
  Json options_;  // by their flags
  request::ImageSettings image_settings_;
  std::optional<int> max_model_len_;
  ModelFacts model_;
  bool has_gap_ = false;
  Json last_admitted_;  // options that need no second look
  std::optional<std::string> kept_name_;
  std::set<ModelFacts> kept_models_;
  std::optional<int> kept_max_model_len_;  // the highest, and INT_MAX for none
};

}  // namespace braid::batch
