#include "cli/commands.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <functional>
#include <limits>

#include "base/error.h"
#include "base/files.h"
#include "base/log_format.h"
#include "braid/version.h"
#include "checkpoint/hub/names.h"
#include "cli/completion.h"
#include "cli/flags/chat.h"
#include "cli/flags/downloads.h"
#include "cli/flags/embed.h"
#include "cli/flags/generate.h"
#include "cli/flags/reports.h"
#include "cli/flags/serve.h"
#include "cli/flags/shared.h"
#include "cli/flags/variables.h"
#include "cli/model_advice.h"
#include "engine/request.h"

namespace braid::cli {
namespace {

constexpr int kFailureStatus = 1, kUsageStatus = 2;

constexpr const char* kProgramNotes = R"('braid COMMAND --help' lists a command's options.

BRAID_MODEL, BRAID_HOST, BRAID_PORT, BRAID_API_KEY, BRAID_API_KEY_FILE, BRAID_LOG_LEVEL and BRAID_LOG_FORMAT are the
defaults of their flags. With BRAID_MODEL, the first word of a command that takes texts is still its MODEL if it is a
path or a hub id, and the words after -- never are.

Results go to standard output, and messages to standard error. The exit status is 0, 1 for a failure, or 2 for a wrong
command line.)";

constexpr const char* kCompletionNotes = R"(Put one of these in the shell's start-up file:
  source <(braid completion bash)
  source <(braid completion zsh)      # after compinit
  braid completion fish | source)";

CLI::App* add_completion(CLI::App& parent, Shell& shell) {
  using enum Shell;
  CLI::App& app = *parent.add_subcommand("completion", "Print a script that lets a shell complete braid's words");
  Section{app, "Options"}.option("SHELL", "The shell",
                                 one_of<Shell>(shell, {{"bash", kBash}, {"zsh", kZsh}, {"fish", kFish}}));
  app.get_option("SHELL")->required();
  return app.footer(kCompletionNotes);
}

// All commands with their flags, and what those are read into.
class Program {
 public:
  Program() {
    app_.set_version_flag("--version", fmt::format("braid {}", version()));
    add_download_commands(app_, to_download_);
    add_completion(app_, shell_);
    app_.require_subcommand(1)->footer(kProgramNotes);
  }

  CLI::App& app() { return app_; }

  // The command that the line asks for, which refers to this. Throws CLI::ParseError or Error if the line is wrong.
  std::function<int()> parse(const CommandLine& line) {
    try {
      app_.parse(Words(line.words.rbegin(), line.words.rend()));
    } catch (const CLI::Success& help_or_version) {
      return [status = app_.exit(help_or_version)] { return status; };
    }
    Words more_words = line.command->remaining();
    more_words.insert(more_words.end(), line.literals.begin(), line.literals.end());
    return choose_command(more_words);
  }

  // Those that the command is about, after parse().
  Words models(const CommandLine& line) const {
    const CLI::Option* option = line.command == nullptr ? nullptr : line.command->get_option_no_throw("MODEL");
    Words names = option == nullptr || serving_->parsed() ? Words() : option->results();
    for (const ModelToServe& model : to_serve_.models) names.push_back(model.hosted.pinned);
    return names;
  }

  const std::string& address_origin() const { return to_serve_.address_origin; }

 private:
  std::function<int()> choose_command(const Words& more_words) {
    if (to_download_) return to_download_;
    if (generating_->parsed()) {
      finish_generate(to_generate_, more_words);
      return [this] { return batch::generate(to_generate_); };
    }
    if (serving_->parsed()) return [this] { return serve(to_serve_); };
    if (chatting_->parsed()) {
      check_options(to_chat_.settings.sampling, std::numeric_limits<int>::max());
      check_adapter(to_chat_.settings.sampling.adapter, to_chat_.load);
      return [this] { return chat(to_chat_); };
    }
    if (embedding_->parsed() || ranking_->parsed()) {
      EmbedCommand& command = ranking_->parsed() ? to_rank_ : to_embed_;
      finish_embed(command, more_words);
      return [&command] { return embed(command); };
    }
    if (inspecting_->parsed()) return [this] { return inspect(to_inspect_); };
    if (benching_->parsed()) {
      if (!scaling_.threads.empty()) return [this] { return bench_scaling(to_bench_, scaling_); };
      if (scaling_.layers) refuse("--as-layers needs --scaling");
      return [this] { return bench(to_bench_); };
    }
    if (caching_->parsed()) return [this] { return cache(to_cache_); };
    if (listing_->parsed()) return [this] { return devices(to_list_); };
    return [this] {
      fmt::print("{}", completion_script(app_, shell_));
      return 0;
    };
  }

  batch::GenerateCommand to_generate_;
  ServeCommand to_serve_;
  ChatCommand to_chat_;
  EmbedCommand to_embed_, to_rank_;
  InspectCommand to_inspect_;
  BenchCommand to_bench_;
  ScalingOptions scaling_;
  CacheCommand to_cache_;
  DevicesCommand to_list_;
  std::function<int()> to_download_;
  Shell shell_ = Shell::kBash;

  // In the order of --help.
  CLI::App app_{"braid runs hybrid language models, such as Qwen3.5, on CPUs and NVIDIA GPUs.", "braid"};
  const CLI::App* generating_ = add_generate(app_, to_generate_);
  const CLI::App* serving_ = add_serve(app_, to_serve_);
  const CLI::App* chatting_ = add_chat(app_, to_chat_);
  const CLI::App* embedding_ = add_embed(app_, to_embed_);
  const CLI::App* ranking_ = add_rerank(app_, to_rank_);
  const CLI::App* inspecting_ = add_inspect(app_, to_inspect_);
  const CLI::App* benching_ = add_bench(app_, to_bench_, scaling_);
  const CLI::App* caching_ = add_cache(app_, to_cache_);
  const CLI::App* listing_ = add_devices(app_, to_list_);
};

// Ahead of all other flags, since their errors and warnings go to the log.
void set_up_log(const CommandLine& line) {
  for (const auto& [flag, variable] :
       {std::pair{"--log-format", "BRAID_LOG_FORMAT"}, {"--log-level", "BRAID_LOG_LEVEL"}}) {
    CLI::Option* const option = line.command->get_option_no_throw(flag);
    if (option == nullptr) continue;
    const auto given = line.flags.find(flag);
    given == line.flags.end() ? apply_variable(variable, *option) : run_apart(*option, given->second);
  }
}

bool quotes_model(const Error& error, const std::string& model) {
  return contains(error.what(), printable(model, 4096));
}

// For a failure that may come of a mistyped name.
std::string advise_on_models(const Error& error, const Words& models) {
  for (const std::string& model : models) {
    if (is_present(model) || !quotes_model(error, model)) continue;
    const bool is_path = !hub::parse_model_id(model) || (model.ends_with(".gguf") && !contains(model, ":"));
    if (error.kind() == (is_path ? ErrorKind::kBadCheckpoint : ErrorKind::kDownloadRefused))
      return advise_on_model(model);
  }
  return {};
}

int refuse_usage(const Words& complaints) {
  for (const std::string& complaint : complaints)
    log_failure(printable(complaint, 400) + (&complaint == &complaints.back() ? " (see --help)" : ""));
  return kUsageStatus;
}

// The first files to be opened would get these numbers, and with them the log or the results. Input and output are
// opened the wrong way round, so that using them still fails.
void occupy_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", descriptor == STDOUT_FILENO ? O_RDONLY : O_WRONLY) < 0)
      fail(ErrorKind::kSystem, "cannot open /dev/null: {}", errno_text(errno));
  }
}

int run(const Words& words) {
  Program program;
  CommandLine line = read_command_line(program.app(), words);
  std::function<int()> command;
  bool is_by_variable = false;
  try {
    if (line.command != nullptr) set_up_log(line);
    if (!line.complaints.empty()) return refuse_usage(line.complaints);
    is_by_variable = line.command != nullptr && add_model_from_variable(line);
    command = program.parse(line);
    if (is_by_variable) log(LogLevel::kInfo, "the model is {}, as BRAID_MODEL says", line.words[1]);
  } catch (const std::runtime_error& error) {
    return refuse_usage({error.what()});
  }
  int status = 0;
  try {
    status = command();
  } catch (const Error& error) {
    if (error.field() == http::kAddressField) fail(error.kind(), "{}{}", error.what(), program.address_origin());
    const bool blames_variable = is_by_variable && quotes_model(error, line.words[1]);
    fail(error.kind(), "{}{}{}", error.what(), blames_variable ? quote_variable("BRAID_MODEL") : "",
         advise_on_models(error, program.models(line)));
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail(ErrorKind::kSystem, "cannot write to standard output: {}", errno_text(errno));
  }
  return status;
}

}  // namespace

int run_command_line(int count, char** arguments) {
  // A closed pipe or a file that has reached its limit is then an error that can be reported.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    occupy_standard_descriptors();
    set_log_level(LogLevel::kInfo);
    return run(Words(arguments + std::min(count, 1), arguments + count));
  } catch (const std::bad_alloc&) {
    log_failure("out of memory; try a smaller --cache-memory or a smaller model");
  } catch (const std::exception& error) {
    log_failure(error.what());
  }
  return kFailureStatus;
}

}  // namespace braid::cli
