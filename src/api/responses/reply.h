// A reply of the Responses API, whole or as events.
#pragma once

#include "api/generation.h"
#include "api/responses/tools.h"

namespace braid::api {

// It repeats the settings in `body`.
std::unique_ptr<ReplyFormat> make_response_reply(const Json& body, const std::string& model,
                                                 std::shared_ptr<const ResponseTools> tools);

}  // namespace braid::api
