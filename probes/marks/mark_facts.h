#pragma once

#include <string>
#include <vector>

#include "model/report.h"
#include "util/time.h"

namespace slicewatch {

struct MarkFile {
  Mark mark;         // `mark.source` is the file name
  std::string chip;  // unparsed; empty if the mark applies to the host
  Time write_time;   // Time::min() if unknown
  std::string path;

  bool operator==(const MarkFile&) const = default;
};

struct MarkFacts {
  std::vector<MarkFile> files;
  std::vector<std::string> errors;  // a message for each unreadable or invalid file

  bool operator==(const MarkFacts&) const = default;
};

}  // namespace slicewatch
