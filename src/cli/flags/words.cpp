#include "cli/flags/words.h"

#include <fmt/ranges.h>

#include "base/suggest.h"
#include "cli/flags/foreign.h"

namespace braid::cli {
namespace {

// A negative number, "-" and "- item" are none.
bool is_flag(const std::string& word) {
  return word.starts_with('-') && word.find_first_not_of("0123456789 \n", 1) == 1;
}

// CLI11's own search also finds a positional, by its name.
const CLI::Option* find_flag(const CLI::App& command, const std::string& flag) {
  const CLI::Option* option = command.get_option_no_throw(flag);
  return option != nullptr && option->nonpositional() ? option : nullptr;
}

Words long_flags_of(const CLI::App& command) {
  Words flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& word : option->get_lnames()) flags.push_back("--" + word);
  }
  return flags;
}

// Empty unless the flag is ours, but only of other commands.
std::string name_other_commands(const CLI::App& command, const std::string& flag) {
  Words owners;
  for (const CLI::App* other : command.get_parent()->get_subcommands({})) {
    if (find_flag(*other, flag) != nullptr) owners.push_back(other->get_name());
  }
  if (owners.empty()) return {};
  return fmt::format("{} is no option of {}, only of {}", flag, command.get_name(), fmt::join(owners, ", "));
}

std::string describe_unknown_flag(const CLI::App& command, const std::string& flag) {
  if (std::string advice = advise_on_foreign_flag(command.get_name(), flag); !advice.empty()) return advice;
  if (std::string owners = name_other_commands(command, flag); !owners.empty()) return owners;
  std::string advice = did_you_mean(flag, long_flags_of(command));
  if (advice.empty() && takes_texts(command)) advice = "; if it is a text, put -- before it";
  return fmt::format("unknown option '{}'{}", printable(flag), advice);
}

std::string describe_unknown_command(const CLI::App& program, const Words& words) {
  Words names;
  for (const CLI::App* command : program.get_subcommands({})) names.push_back(command->get_name());
  if (words.empty()) return fmt::format("expected a command: {}", fmt::join(names, ", "));
  Words known = names;
  std::ranges::copy(long_flags_of(program), std::back_inserter(known));
  const std::string word = words[0].substr(0, words[0].find('='));  // a flag's value may be a key
  const std::string_view ours = our_command_for(word);
  return fmt::format("expected a command ({}), found '{}'{}", fmt::join(names, ", "), printable(word),
                     ours.empty() ? did_you_mean(word, known) : did_you_mean(ours));
}

// Whether it is "-n5", and neither "-ngl" nor "-output".
bool has_joined_value(const CLI::App& command, const std::string& flag) {
  const CLI::Option* option = find_flag(command, flag.substr(0, 2));
  return option != nullptr && takes_value(*option) && advise_on_foreign_flag(command.get_name(), flag).empty() &&
         find_flag(command, "-" + flag) == nullptr;
}

// Takes the flag at `word`, with its values, and returns the next word.
Words::const_iterator take_flag(Words::const_iterator word, Words::const_iterator end, CommandLine& line) {
  const std::size_t equals = word->find('=');
  const std::string flag = word->substr(0, equals);
  const CLI::Option* option = find_flag(*line.command, flag);
  if (option == nullptr) {
    if (!has_joined_value(*line.command, flag)) line.complaints.push_back(describe_unknown_flag(*line.command, flag));
    line.words.push_back(*word);
    return ++word;
  }
  std::string& value = line.flags["--" + option->get_lnames().front()];
  if (!takes_value(*option)) {
    line.words.push_back(*word);
    return ++word;
  }
  // After "--flag=", CLI11 would take the next word for the value.
  line.words.push_back(flag);
  if (equals != std::string::npos) {
    line.words.push_back(value = word->substr(equals + 1));
  } else if (word + 1 != end) {
    line.words.push_back(value = *++word);
  }
  for (++word; option->get_allow_extra_args() && word != end && !is_flag(*word); ++word) line.words.push_back(*word);
  return word;
}

}  // namespace

bool takes_texts(const CLI::App& command) {
  return command.get_allow_extras() || command.get_option_no_throw("PROMPT") != nullptr;
}

CommandLine read_command_line(CLI::App& program, const Words& words) {
  CommandLine line;
  for (CLI::App* command : program.get_subcommands({})) {
    if (!words.empty() && command->get_name() == words[0]) line.command = command;
  }
  if (line.command == nullptr) {
    line.words = words;
    if (!words.empty() && find_flag(program, words[0]) != nullptr) return line;
    line.complaints.push_back(describe_unknown_command(program, words));
    // llama-server has no commands.
    for (const std::string& word : words) {
      std::string advice = advise_on_foreign_flag({}, word.substr(0, word.find('=')));
      if (!advice.empty()) line.complaints.push_back(std::move(advice));
    }
    return line;
  }
  line.words.push_back(words[0]);
  auto word = words.begin() + 1;
  while (word != words.end() && *word != "--") {
    if (is_flag(*word)) {
      word = take_flag(word, words.end(), line);
    } else {
      line.arguments.push_back(*word);
      line.words.push_back(*word++);
    }
  }
  if (line.flags.contains("--help")) return {.words = {words[0], "--help"}};
  if (word == words.end()) return line;
  // Once a command has all its positionals, CLI11 takes "--" for the end of that command.
  if (line.command->get_allow_extras()) {
    line.literals.assign(word + 1, words.end());
    return line;
  }
  line.words.insert(line.words.end(), word, words.end());
  if (!takes_texts(*line.command)) line.arguments.insert(line.arguments.end(), word + 1, words.end());
  return line;
}

}  // namespace braid::cli
