// Where the results go: a file or standard output, in whole rows and with no buffer.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace braid::cli {

// A file keeps what it held until there is something to put in its place, so a run that cannot start destroys nothing.
// Failures throw, and name the file.
class OutputFile {
 public:
  // "-" is standard output. Refuses the file that is open as `input_descriptor`, under any name.
  explicit OutputFile(std::string path, std::optional<int> input_descriptor = {});
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  bool is_standard_output() const { return path_ == "-"; }

  // If it fails, a regular file is left without any part of `text`.
  void write(std::string_view text);
  // Reports a failure that the system had put off. A file that got no text is left empty.
  void finish();

 private:
  void start();
  void discard();
  [[noreturn]] void fail_to_write(int code) const;

  std::string path_;
  int descriptor_ = -1;
  bool created_ = false;
  bool regular_ = false;
  bool started_ = false;
};

}  // namespace braid::cli
