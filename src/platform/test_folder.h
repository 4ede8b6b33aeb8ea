#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "platform/directory.h"

namespace headroom {

// For tests only: a real, empty folder that lasts as long as this object.
class TestFolder {
 public:
  TestFolder() : directory_(*Directory::Open(::mkdtemp(path_.data()))) {}
  ~TestFolder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  const Directory& directory() const { return directory_; }

  void Write(std::string_view name, std::string_view contents) const {
    ASSERT_TRUE(directory_.Write(name, contents).ok()) << name;
  }
  std::string Read(std::string_view name) const {
    const Result<FileContents> contents = directory_.ReadExisting(name);
    return contents.ok() ? std::string(contents->text()) : contents.error().message;
  }
  void SetMtime(const std::string& name, time_t seconds) const {
    const std::array<timespec, 2> times = {{{seconds, 0}, {seconds, 0}}};
    ASSERT_EQ(::utimensat(directory_.fd(), name.c_str(), times.data(), 0), 0) << name;
  }

  static std::string Fixture(const std::string& name) {
    return std::string(
        Directory::Open(HEADROOM_SOURCE_DIR)->ReadExisting("tests/fixtures/" + name)->text());
  }

 private:
  std::string path_ = testing::TempDir() + "headroom-XXXXXX";
  Directory directory_;
};

}  // namespace headroom
