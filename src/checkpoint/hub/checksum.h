// Checks a file against the hash that the hub names it by.
#pragma once

#include <filesystem>
#include <string>

namespace braid::hub {

// An etag of 64 hexadecimal digits is a SHA-256. One of 40 is a SHA-1: git's, or on some mirrors that of the bare
// content. Any other says nothing of the content, and matches.
bool matches_etag(const std::filesystem::path& path, const std::string& etag);

}  // namespace braid::hub
