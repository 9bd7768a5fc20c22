#include "cli/chat/line_editor.h"

#include <histedit.h>
#include <langinfo.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <clocale>
#include <csignal>

#include "base/ascii.h"
#include "base/utf8.h"

namespace braid::cli {
namespace {

// A terminal that is asked to puts these around pasted text.
constexpr std::string_view kPasteStart = "\x1b[200~", kPasteEnd = "\x1b[201~";
constexpr int kHistoryLines = 1000, kPollMilliseconds = 50;

// A signal handler can reach nothing but globals.
std::atomic<bool> was_interrupted = false;

}  // namespace

struct LineEditor::State {
  static State& of(EditLine* editor) {
    void* state = nullptr;
    el_get(editor, EL_CLIENTDATA, &state);
    return *static_cast<State*>(state);
  }

  // 1 for a key, 0 at the end of the input, and -1 after Ctrl-C, whose signal may go to any thread.
  int read_key(wchar_t& key) {
    for (bool is_quiet = false; !was_interrupted;) {
      if (unread.starts_with(kPasteStart) || unread.starts_with(kPasteEnd)) {
        is_pasting = unread.starts_with(kPasteStart);
        unread.erase(0, kPasteStart.size());
        continue;
      }
      const bool may_be_mark = !is_quiet && (kPasteStart.starts_with(unread) || kPasteEnd.starts_with(unread));
      if (!unread.empty() && !may_be_mark && first_char(unread).status != Utf8Status::kIncomplete) {
        key = static_cast<wchar_t>(first_char(unread).code);
        unread.erase(0, first_char(unread).bytes);
        return 1;
      }
      pollfd input{STDIN_FILENO, POLLIN, 0};
      is_quiet = poll(&input, 1, kPollMilliseconds) <= 0;
      if (is_quiet) continue;
      std::array<char, 1024> bytes{};
      const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
      if (count <= 0) return 0;
      unread.append(bytes.data(), count);
    }
    return -1;
  }

  std::unique_ptr<History, decltype(&history_end)> lines{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor{el_init("braid", stdin, stdout, stderr), el_end};
  std::string prompt;
  std::string unread;
  bool is_pasting = false;
};

LineEditor::LineEditor() {
  // In the C locale, libedit drops all that is not ASCII.
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
  std::signal(SIGINT, [](int /*signal*/) { was_interrupted = true; });
  state_ = std::make_unique<State>();
  EditLine* const editor = state_->editor.get();
  HistEvent event{};
  history(state_->lines.get(), &event, H_SETSIZE, kHistoryLines);
  el_set(editor, EL_CLIENTDATA, state_.get());
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_HIST, history, state_->lines.get());
  el_set(editor, EL_PROMPT, +[](EditLine* own) { return State::of(own).prompt.data(); });
  el_set(editor, EL_GETCFN, +[](EditLine* own, wchar_t* key) { return State::of(own).read_key(*key); });
  for (const auto& [keys, action] : {std::pair("\\e[3~", "ed-delete-next-char"),
                                     {"^W", "ed-delete-prev-word"},
                                     {"^R", "em-inc-search-prev"},
                                     {"^I", "ed-insert"}})
    el_set(editor, EL_BIND, keys, action, nullptr);
  el_source(editor, nullptr);
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read_line(const char* prompt) {
  state_->prompt = prompt;
  // Raw mode starts before the prompt shows, so that no quick key is lost.
  el_set(state_->editor.get(), EL_PREP_TERM, 1);
  std::fputs("\x1b[?2004h", stdout);
  int count = 0;
  const char* const typed = el_gets(state_->editor.get(), &count);
  std::fputs(typed == nullptr ? "\x1b[?2004l\n" : "\x1b[?2004l", stdout);
  std::fflush(stdout);
  if (typed == nullptr) {
    state_->unread.clear();
    state_->is_pasting = false;
    return std::nullopt;
  }
  std::string line = repair_utf8(typed);
  if (line.ends_with('\n')) line.pop_back();
  if (HistEvent event{}; !is_blank(line)) history(state_->lines.get(), &event, H_ENTER, line.c_str());
  return line;
}

bool LineEditor::is_pasting() const { return state_->is_pasting; }
bool LineEditor::take_interrupt() { return was_interrupted.exchange(false); }

}  // namespace braid::cli
