#include "cli/serve.h"

#include <cstdlib>
#include <future>
#include <thread>

#include "api/service.h"
#include "base/log.h"
#include "http/server.h"
#include "library/load.h"

namespace braid::cli {

// The port is bound first, so that a clash shows before a long load, and /health can say that it is not ready.
int serve(const ServeCommand& command) {
  LoadedModel model;
  api::Service service(command.model);
  http::Server server(command.host, command.port, service);

  std::promise<void> loading;
  std::future<void> loaded = loading.get_future();
  const std::jthread loader([&] {
    try {
      model = load_model(command.model, command.load);
      service.set_ready(*model.engine);
      loading.set_value();
      log(LogLevel::kInfo, "listening on {}", server.url());
    } catch (...) {
      loading.set_exception(std::current_exception());
      server.stop();
    }
  });

  server.run([&] {
    // A load cannot be interrupted, and leaves nothing that the next one cannot resume.
    if (loaded.wait_for(std::chrono::seconds(0)) != std::future_status::ready) std::_Exit(0);
    loaded.get();
    log(LogLevel::kInfo, "stopping");
    model.engine->stop();
  });
  return 0;
}

}  // namespace braid::cli
