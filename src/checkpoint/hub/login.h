// Keeps the token of a browser login fresh, in the files and under the lock that huggingface_hub uses.
#pragma once

#include <string>

#include "checkpoint/hub/http.h"

namespace braid::hub {

// The token to send. One from the token file that has less than a day left is exchanged for a new one, which is saved.
// If that fails, there is a warning, and the old one is used.
std::string fresh_token(const Settings& settings, const Url& endpoint, HttpSession& session);

}  // namespace braid::hub
