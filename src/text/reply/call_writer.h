// Writes calls as a model should have written them.
#pragma once

#include <span>
#include <string>

#include "text/jinja/value.h"
#include "text/reply/call_format.h"

namespace braid {

struct WrittenCall {
  jinja::Value name;
  jinja::Value arguments;  // a mapping
};

jinja::Text write_calls(std::span<const WrittenCall> calls, const CallFormat& format);

// Whether a call of a tool with that name is read as one, and not cut short by the format's own signs.
bool can_call(const std::string& name, const CallFormat& format);

}  // namespace braid
