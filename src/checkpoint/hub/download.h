// Brings one file from the hub to the disk: it resumes, tries again, and checks what came.
#pragma once

#include <filesystem>

#include "checkpoint/hub/client.h"

namespace braid::hub {

// `target` appears only when it is whole and checked. Until then the bytes are in `target`.incomplete, which a later
// call continues. The caller keeps other processes away from both.
void download(Client& client, const RemoteFile& file, const std::filesystem::path& target, bool show_progress);

// What that would add to the disk, as far as the hub says.
std::uint64_t bytes_to_download(const RemoteFile& file, const std::filesystem::path& target);

}  // namespace braid::hub
