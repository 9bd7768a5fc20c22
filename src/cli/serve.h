// The `braid serve` command.
#pragma once

#include <vector>

#include "api/common/generation.h"
#include "http/settings.h"
#include "load/model_host.h"
#include "request/images/sources.h"

namespace braid::cli {

// All that each model may have of its own.
struct ModelToServe {
  ModelHost::Options hosted;
  api::ApiSettings api;
};

struct ServeCommand {
  ModelToServe defaults;
  std::vector<ModelToServe> models;  // if there are none, requests name theirs on the hub
  HostLimits limits;
  request::ImageSettings images;
  http::Settings http;
  std::string address_origin;  // for the end of a message: the variables that gave the host and the port
};

// Serves until SIGINT or the end of the drain that SIGTERM or SIGHUP starts, and then ends the process. Throws if the
// port or a model cannot be had.
int serve(const ServeCommand& command);

}  // namespace braid::cli
