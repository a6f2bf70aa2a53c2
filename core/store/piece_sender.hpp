#pragma once

#include <functional>

#include "core/base/walk.hpp"
#include "core/job/file_piece.hpp"
#include "core/text/glob.hpp"

namespace entomb {

// The client's side of a put: reads host files, and hands them on in batches of bounded size. Every call blocks.
class PieceSender : Walker {
 public:
  using Put = std::function<Result<>(std::vector<FilePiece>)>;

  explicit PieceSender(Put put, const std::vector<std::string>& exclude = {});

  // A file, or a folder with its files and links. Without `to` it lands under its own name, as an input does; so does a
  // file if `to` ends in a slash.
  Result<> send_path(const std::string& path, const std::optional<std::string>& to);
  // All that can be read from `source`, as one file.
  Result<> send_stream(int source, const std::string& to, uint64_t mode = 0);
  Result<> send_bytes(std::string_view bytes, const std::string& to);
  // Sends the last batch.
  Result<> finish();

  // The sockets, FIFOs and devices that were in a folder.
  [[nodiscard]] const std::vector<std::string>& left_out() const { return left_out_; }

 private:
  Result<bool> visit(const WalkEntry& entry) override;
  Result<> add(FilePiece piece);

  Put put_;
  std::vector<Glob> exclude_;
  std::string target_;  // Of the folder that is being walked.
  std::vector<FilePiece> batch_;
  size_t batch_bytes_ = 0;
  std::vector<std::string> left_out_;
};

}  // namespace entomb
