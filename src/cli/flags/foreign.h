// What users of llama-server, vLLM and Ollama type out of habit, and what braid has in its place.
#pragma once

#include <string>
#include <string_view>

namespace braid::cli {

// A whole message, or empty if the flag is none of theirs. `command` is ours, and may be empty.
std::string advise_on_foreign_flag(std::string_view command, std::string_view flag);

// Empty if it is no other name for one of ours.
std::string_view our_command_for(std::string_view word);

}  // namespace braid::cli
