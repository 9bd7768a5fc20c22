#include "batch/generate.h"

#include <filesystem>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "batch/api_caller.h"
#include "batch/batch_request.h"
#include "batch/interrupt.h"
#include "batch/model_identity.h"
#include "batch/output_guard.h"
#include "batch/progress.h"
#include "batch/result_writer.h"
#include "batch/resume.h"
#include "batch/row_images.h"
#include "batch/row_reader.h"
#include "checkpoint/hub/locate.h"
#include "engine/prompt_pictures.h"
#include "executor/model_executor.h"
#include "load/adapter/setup.h"
#include "request/stream.h"

namespace braid::batch {
namespace {

constexpr std::chrono::milliseconds kTick{100};
constexpr int kFailureStatus = 1;

// A model, held as a server holds it, so that the API can answer with it.
struct HostedModel {
  HostedModel(const std::string& name, const GenerateCommand& command)
      : host({.pinned = name, .load = command.load, .serving = command.serving, .decisions = DecisionSettings()}),
        claim(host.claim({})),
        engine(claim->model().engine()) {}

  ModelHost host;
  std::shared_ptr<const ModelClaim> claim;
  Engine& engine;
};

HostedModel load_named_or_default(const GenerateCommand& command) {
  try {
    return {command.model.value_or(kDefaultModel), command};
  } catch (const Error& error) {
    if (command.model || error.kind() != ErrorKind::kDownloadRefused) throw;
    log(LogLevel::kWarning,
        "the default model {} was refused or cannot be reached, so {} is used instead. The reason: {}", kDefaultModel,
        kFallbackModel, error.what());
  }
  return {kFallbackModel, command};
}

// Empty if the model has no tower. It is `loaded.path` if the model's folder holds it.
std::filesystem::path tower_of(const LoadedModel& loaded, const LoadOptions& options) {
  const StoredTower* tower = loaded.executor->tower();
  if (tower == nullptr) return {};
  return options.mmproj.empty() && is_directory(loaded.path) ? loaded.path
                                                             : std::filesystem::path(tower->checkpoint.source);
}

void check_is_not_model(const OutputFile& output, const LoadedModel& loaded, const LoadOptions& options) {
  for (const std::filesystem::path& file : model_files(loaded.path)) check_is_not(output, file, "a file of the model");
  for (const Adapter& adapter : loaded.adapters) {
    for (const std::filesystem::path& file : model_files(adapter.source))
      check_is_not(output, file, "a file of an adapter");
  }
  check_is_not(output, tower_of(loaded, options), "the model's vision tower");
}

ModelFacts facts_of(const ServedModel& model, const LoadOptions& options) {
  ModelFacts facts{short_model_name(model.name),
                   digest_of_model(model.loaded.path, model.loaded.adapters, options.keep_packed_weights)};
  if (const std::filesystem::path tower = tower_of(model.loaded, options); !tower.empty())
    facts.tower_digest =
        tower == model.loaded.path ? facts.digest : digest_of_model(tower, options.keep_packed_weights);
  facts.context_tokens = model.engine().context_tokens();
  return facts;
}

void set_model(RunRecord& record, ModelFacts facts, const OutputFile& output) {
  if (const std::optional<std::string> difference = record.set_model(std::move(facts)))
    refuse_to_resume(output, *difference);
}

// No answer is added, so no model is loaded. Still, nobody should take these answers for those of another.
int confirm_finished(const GenerateCommand& command, OutputFile& output, RunRecord& record, const RowCounts& rows) {
  const std::string name = command.model.value_or(kDefaultModel);
  std::optional<ModelFacts> facts;
  try {
    if (std::error_code absent;
        record.kept_name() && (record.kept_name() != name || std::filesystem::exists(name, absent))) {
      const std::filesystem::path path = hub::locate(name, hub::Need::kModel).path;
      const std::optional<BaseModel> base = base_of(path, false, {});
      facts = {short_model_name(name), base ? digest_of_model(hub::locate(base->name, hub::Need::kModel).path,
                                                              base->options.adapters, command.load.keep_packed_weights)
                                            : digest_of_model(path, command.load.keep_packed_weights)};
    }
  } catch (const Error& error) {
    log(LogLevel::kWarning, "the answers are from {}, which cannot be compared with this run's model: {}",
        printable(*record.kept_name()), error.what());
  }
  if (facts) set_model(record, std::move(*facts), output);
  output.finish();
  log(LogLevel::kInfo, "there is nothing to do, since {} is complete: {}", output.name(), describe_counts(rows));
  if (rows.all > 0 && rows.failed == rows.all)
    fail(ErrorKind::kInvalidArgument, "every row of {} has failed", output.name());
  return 0;
}

// One thread feeds the engine, and the caller's writes the results.
class Run {
 public:
  Run(const GenerateCommand& command, const request::Defaults& defaults, HostedModel& model, RowSource& source,
      Retries& retries, ResultWriter& writer, bool is_table)
      : command_(command),
        reader_(command, defaults, model.engine, is_table),
        engine_(model.engine),
        source_(source),
        retries_(retries),
        writer_(writer),
        progress_(source.rows_left() ? std::optional(*source.rows_left() + retries.count()) : std::nullopt),
        api_(model.host, defaults, command.image_settings, std::bind_front(&Run::receive, this)) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() { engine_.stop(); }  // its sinks point at the window

  int finish(const OutputFile& output) {
    defer_interrupts();
    std::jthread feeder([this](const std::stop_token& stop) { feed(stop); });
    while (!window_.drained()) {
      if (deferred_interrupt() != 0 && feeder.request_stop()) engine_.stop();
      writer_.write(window_.take(kTick), progress_);
      progress_.update(window_.tally());
    }
    feeder.join();
    if (input_error_ && window_.tally().finished_rows == 0) std::rethrow_exception(input_error_);
    writer_.finish();
    progress_.finish(window_.tally());
    const RowCounts& rows = writer_.counts();
    const bool has_all_failed = rows.all > 0 && rows.failed == rows.all;
    if (output.has_draft()) {
      log(LogLevel::kError, "no row was answered, so {} is left as it was", output.name());
    } else if (has_all_failed) {
      log(LogLevel::kError, "every row has failed");
    } else if (rows.failed > 0) {
      log(LogLevel::kWarning, "rows that failed, and have an 'error' in the output: {}. --retry-failed runs them again",
          rows.failed);
    }
    progress_.print_summary(window_.tally(), rows, rows.all - writer_.written_rows());
    if (input_error_) std::rethrow_exception(input_error_);
    if (deferred_interrupt() != 0) return status_after(deferred_interrupt());
    return has_all_failed || output.has_draft() ? kFailureStatus : 0;
  }

 private:
  void feed(const std::stop_token& stop) {
    source_.stop_on(stop);
    try {
      for (std::optional<Row> row; !stop.stop_requested() && (row = retries_.take());) submit(std::move(*row), stop);
      while (!stop.stop_requested() && source_.peek() != nullptr) submit(source_.take(), stop);
    } catch (...) {
      if (!stop.stop_requested()) input_error_ = std::current_exception();
    }
    window_.close();
  }

  void submit(Row row, const std::stop_token& stop) {
    RowLabel label = RowLabel::of(row);
    if (writer_.writes_records()) label.image_digests = digests_of_image_files(row, command_.image_settings);
    bool is_open = false;
    const auto open = [&](RowWeight weight) { return is_open = window_.open_row(label, weight, stop); };
    try {
      if (!row.error.empty()) throw Error(ErrorKind::kInvalidArgument, row.error);
      if (row.is_batch) {
        const BatchRequest request = read_batch_request(std::move(row.fields), command_);
        if (open(request.weight)) api_.post(label.number, request.path, request.body);
        return;
      }
      request::Job job = reader_.read(std::move(row.fields));
      Prompt& prompt = job.prompts.front();
      if (!open({job.options.n, std::ssize(prompt.tokens), count_bytes(prompt.pictures)})) return;
      request::submit(engine_, std::move(prompt), job,
                      [this, number = label.number](const Part& part) { window_.add(number, part); });
    } catch (const Error& refusal) {
      if (is_open || open({}))
        window_.finish(label.number, {.error = refusal.what(), .is_interrupted = stop.stop_requested()});
    }
  }

  void receive(std::int64_t row, api::Response response) {
    const Tally tokens = tokens_of(response);
    const bool is_interrupted = response.status == 503 && deferred_interrupt() != 0;
    window_.finish(row, {.response = std::move(response), .is_interrupted = is_interrupted}, tokens);
  }

  const GenerateCommand& command_;
  RowReader reader_;
  Engine& engine_;
  RowSource& source_;
  Retries& retries_;
  ResultWriter& writer_;
  Progress progress_;
  ResultWindow window_;
  ApiCaller api_;
  std::exception_ptr input_error_;
};

}  // namespace

int generate(const GenerateCommand& command) {
  const bool is_table = writes_table(command);
  RowSource source(command, is_table);
  OutputFile output(command.output, command.resumes || command.overwrites);
  check_output(output, command, source);
  const std::unique_ptr<ResultTable> table =
      is_table ? std::make_unique<ResultTable>(command, source, output) : nullptr;
  std::optional<RunRecord> record;
  if (output.is_resumable()) record.emplace(command);
  Retries retries(output);
  RowCounts kept;
  if (command.resumes) {
    recover_retries(output);
    kept = skip_answered_rows(command, source, output, table.get(), *record, retries);
    if (kept.failed > retries.count()) {
      log(LogLevel::kWarning, "failed rows that {} keeps: {}. To run them again, pass --retry-failed", output.name(),
          kept.failed);
    }
    if (retries.count() == 0 && source.peek() == nullptr) return confirm_finished(command, output, *record, kept);
  }

  HostedModel model = load_named_or_default(command);
  check_is_not_model(output, model.claim->model().loaded, command.load);
  if (record) set_model(*record, facts_of(model.claim->model(), command.load), output);
  if (kept.all > 0) log(LogLevel::kInfo, "resuming after the {} rows that {} has", kept.all, output.name());
  if (retries.count() > 0) log(LogLevel::kInfo, "failed rows that run again: {}", retries.count());
  if (command.overwrites && !output.is_standard_output() && output.has_content()) output.begin_draft();
  if (table) table->log_renamed();
  ResultWriter writer(output, table.get(), retries, record ? &*record : nullptr, kept);
  // Answers without a record were drawn without the makers' settings, and so are those that join them.
  request::Defaults defaults = command.defaults;
  defaults.samples_as_transformers = record && record->has_gap();
  return Run(command, defaults, model, source, retries, writer, is_table).finish(output);
}

}  // namespace braid::batch
