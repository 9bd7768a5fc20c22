#include "batch/resume.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json_fields.h"
#include "base/log.h"
#include "batch/input_marks.h"
#include "batch/written_table.h"

namespace braid::batch {
namespace {

// For answers without a record. A row with a bad `n` has failed, and then has one line.
int choices_of(const Row& row, int default_choices) {
  if (row.is_batch) return 1;
  const Json* given = find_member(row.fields, "n");
  return given != nullptr && is_whole(*given) ? *read_integer(row.fields, "n") : default_choices;
}

// Whether `line` may be the start of a result with that id. Other programs space JSON in other ways.
bool may_begin(std::string_view line, const std::string& id) {
  const std::string wanted = fmt::format(R"({{"id":"{}")", id);
  std::string found(trimmed(line.substr(0, 2 * wanted.size())));
  std::erase(found, ' ');
  return wanted.starts_with(found) || found.starts_with(wanted);
}

// Checks the lines of an output against the rows of the input, one row after another.
class Comparison {
 public:
  struct WrittenRow {
    std::string lines;
    bool has_failed = false;
  };

  Comparison(const GenerateCommand& command, RowSource& source, const OutputFile& output, RunRecord& record)
      : default_choices_(command.defaults.sampling.n),
        source_(source),
        output_(output),
        record_(record),
        written_(output.file()),
        marks_(output.file().descriptor()) {}

  std::uint64_t offset() const { return written_.offset(); }

  // Reads the output as a table from here on. False if it has no more than a start of the header.
  bool read_header(const ResultTable& table) {
    if (!table_.emplace(written_).header().empty()) return true;
    const std::string heading = table.heading();
    std::string start = output_.file().read(0, heading.size() + kMiB);
    start.erase(start.find_last_not_of('\0') + 1);
    if (!heading.starts_with(start))
      refuse(fmt::format("its header does not end with braid's column '{}'", kRecordKey));
    return false;
  }

  // It comes last, since the rows' records say better what has changed.
  void pass_header_to(ResultTable& table) const {
    const std::string due = list_cells(table.header());
    if (!table.adopt(table_->header(), table_->separator()))
      refuse_to_resume(output_,
                       fmt::format("has the columns {}, and this run has {}", list_cells(table_->header()), due));
  }

  // The result of the row that the source shows. Nothing where the output ends, or was cut off.
  std::optional<WrittenRow> next() {
    std::string line = next_line();
    if (line.empty()) return std::nullopt;
    const Row* row = source_.peek();
    if (row == nullptr) refuse(fmt::format("it has more rows than the input's {}", rows_));

    const RowLabel label = RowLabel::of(*row);
    int choices = choices_of(*row, default_choices_);
    WrittenRow found;
    for (int index = 0;; line = next_line()) {
      if (!line.ends_with('\n')) {
        if (rows_ == 0 && index == 0 && !may_begin(line, label.id())) refuse_line("is no result");
        if (!parse_outline(line).is_null()) check_line(line, *row, label, index, choices);
        return std::nullopt;
      }
      found.has_failed = check_line(line, *row, label, index, choices);
      found.lines += line;
      if (found.has_failed || ++index >= choices) break;
    }
    ++rows_;
    marks_.add(found.lines, label.digest, found.has_failed);
    if (marks_.is_refuted()) refuse(fmt::format("its first {} rows answer other prompts{}", rows_, hint()));
    return found;
  }

  void warn_of_unchecked_answers() const {
    if (!record_.has_gap()) return;
    log(LogLevel::kWarning,
        "some answers in {} have no '{}', so it is up to you that the model and the options are the same{}",
        output_.name(), kRecordKey, hint());
  }

 private:
  std::string next_line() { return table_ ? table_->next() : written_.next(); }

  // Returns whether the line says that its row has failed. Its record settles `choices`.
  bool check_line(const std::string& line, const Row& row, const RowLabel& label, int index, int& choices) {
    const Json result = parse_outline(line, kRecordKey);
    if (!is_result(result)) refuse_line("is no result");
    const bool has_failed = find_member(result, "error") != nullptr;
    const Json* record = has_failed ? nullptr : find_member(result, kRecordKey);
    if (record != nullptr) {
      if (const auto difference = record_.admit(*record, row)) refuse_to_resume(output_, *difference);
      choices = RunRecord::choices_in(*record);
    }
    if (record == nullptr && !has_failed) record_.admit_none();

    const std::string advice = (choices > 1 || result.contains("index") ? " (is --n the same?)" : "") + hint();
    if (const Json& id = result.at("id"); id != label.id())
      refuse_line(fmt::format("has the id {} where \"{}\" is due{}", describe(id), label.id(), advice));
    if (!has_failed && !row.error.empty())
      refuse_line(fmt::format("answers the input's line {}, which now fails: {}", row.line, row.error));
    // A row that could not be read may have been mended, and show its id only now.
    const Json own = result.value("custom_id", Json());
    if (dump_json(own) != dump_json(label.custom_id) && !(has_failed && own.is_null()))
      refuse_line(
          fmt::format("has the custom_id {}, and the input's row has {}", describe(own), describe(label.custom_id)));
    if (record != nullptr && !RunRecord::is_of_row(*record, label)) {
      refuse_line(
          "answers another prompt, or one with other settings (are the row, --prompt-column, --sampling-columns, "
          "--input-format and --encoding the same?)");
    }
    if (record != nullptr && index == 0 && !record_.has_images_of(*record, row))
      refuse_line(fmt::format("answers another image: a file that the input's line {} names has changed", row.line));
    const Json due = choices > 1 ? Json(index) : Json();
    if (has_failed ? index > 0 : result.value("index", Json()) != due)
      refuse_line(fmt::format("is not choice {} of {}{}", index + 1, choices, advice));
    return has_failed;
  }

  // The release that wrote no records read every sampling column.
  std::string hint() const {
    if (!record_.has_gap() || source_.layout().unread_settings.empty()) return {};
    return fmt::format(". If the table's columns steered them, pass --sampling-columns {}",
                       fmt::join(source_.layout().unread_settings, ","));
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    refuse_to_resume(output_, fmt::format("does not belong to this input, since {}", reason));
  }

  [[noreturn]] void refuse_line(std::string_view reason) const {
    refuse(fmt::format("its line {} {}", written_.number(), reason));
  }

  int default_choices_;
  RowSource& source_;
  const OutputFile& output_;
  RunRecord& record_;
  WrittenLines written_;
  std::optional<WrittenTable> table_;
  InputMarks marks_;
  std::int64_t rows_ = 0;
};

}  // namespace

RowCounts skip_answered_rows(const GenerateCommand& command, RowSource& source, OutputFile& output, ResultTable* table,
                             RunRecord& record, Retries& retries) {
  Comparison comparison(command, source, output, record);
  RowCounts counts;
  if (table != nullptr && !comparison.read_header(*table)) {
    output.keep(0);
    return counts;
  }
  std::uint64_t kept_bytes = comparison.offset();
  while (const std::optional<Comparison::WrittenRow> written = comparison.next()) {
    const Row row = source.take();
    counts.add(written->has_failed, tells_of_cut_off(written->lines));
    if (written->has_failed && command.retries_failed) retries.add(row, kept_bytes, comparison.offset());
    kept_bytes = comparison.offset();
  }
  if (table != nullptr) comparison.pass_header_to(*table);
  output.keep(kept_bytes);
  comparison.warn_of_unchecked_answers();
  return counts;
}

void refuse_to_resume(const OutputFile& output, std::string_view reason) {
  fail(ErrorKind::kInvalidArgument,
       "cannot resume: {} {}. Its rows are kept; name another --output, or pass --overwrite in place of --resume",
       output.name(), reason);
}

}  // namespace braid::batch
