// The one exception that braid throws for bad input. Its message names the cause.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace braid {

enum class ErrorKind {
  kInvalidArgument,  // a request or an option is wrong
  kPromptTooLong,    // the prompt can never fit the context or the cache
  kBadCheckpoint,    // a model's files are damaged, incomplete or not supported
  kDownloadRefused,  // the hub has no such model, will not give it, or cannot be reached
  kUnavailable,      // the engine is stopping or its queue is full
  kSystem,           // the operating system refused: memory, a file, a port
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, std::string field = {})
      : std::runtime_error(message), kind_(kind), field_(std::move(field)) {}

  ErrorKind kind() const { return kind_; }
  // The field of the request that is at fault, or empty.
  const std::string& field() const { return field_; }

 private:
  ErrorKind kind_;
  std::string field_;
};

}  // namespace braid
