// Looks at the message of an error that a test expects.
#pragma once

#include <string>

#include "braid/error.h"

namespace braid::test {

// The message of the Error that `action` throws, or "(no error)".
template <class Action>
std::string error_of(Action&& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

}  // namespace braid::test
