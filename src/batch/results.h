// What became of a row, and its lines in the output.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/response.h"
#include "batch/row.h"
#include "engine/part.h"

namespace braid::batch {

// What is kept of a row once it has been submitted.
struct RowLabel {
  static RowLabel of(const Row& row);

  // "req_3", or "batch_req_3".
  std::string id() const;

  std::int64_t number = 0;
  std::int64_t line = 0;
  bool is_batch = false;
  Json custom_id;            // the row's own id, or null
  std::uint64_t digest = 0;  // of its fields, and of `own`
  Json own;
  std::int64_t own_bytes = 0;
  std::vector<std::string> image_digests;  // for its record; see digests_of_image_files()
};

// How a row ends if it has no choices.
struct Ending {
  std::optional<api::Response> response;  // to a batch request
  std::string error;                      // or why the row was not submitted
  bool is_interrupted = false;
};

struct RowResult {
  bool is_interrupted() const;
  // Whether a limit on tokens has ended one of its answers.
  bool is_cut_off() const;
  // Empty if it has not failed.
  std::string error() const;
  // One for each choice, or one with the error or the response. Each starts with the id. An answer ends with `record`,
  // unless that is null.
  std::string lines(const Json& record) const;

  RowLabel label;
  std::vector<Part> choices;
  Ending ending;
  std::int64_t longest_tokens = 0;  // no choice has more, with its prompt
};

// Of the rows of an output.
struct RowCounts {
  void add(bool has_failed, bool is_cut_off);

  std::int64_t all = 0;
  std::int64_t failed = 0;
  std::int64_t cut_off = 0;
};

inline constexpr const char* kRecordKey = "run";

// Whether a line of an output, or the body of a response, tells of an answer that a limit on tokens has ended.
bool tells_of_cut_off(std::string_view text);
// Whether the outline of a line is that of a result, and not of a row of an input.
bool is_result(const Json& outline);

// An object without what is nested in its members, but for the one named `whole`. It takes little memory however many
// logprobs `text` has. Null if that is no object.
Json parse_outline(std::string_view text, std::string_view whole = {});

}  // namespace braid::batch
