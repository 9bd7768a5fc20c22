// Reads parts of a file on the hub, by range requests.
#pragma once

#include <filesystem>
#include <memory>

#include "base/files.h"
#include "checkpoint/hub/client.h"

namespace braid::hub {

// `path` is where it would lie. The file's start is asked for only once. This and its reads throw kDownloadRefused.
std::shared_ptr<const InputFile> open_remote(std::shared_ptr<Client> client, RemoteFile file,
                                             std::filesystem::path path);

}  // namespace braid::hub
