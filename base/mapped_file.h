#pragma once

#include <sys/mman.h>
#include <sys/stat.h>

#include <memory>
#include <string_view>

#include "base/status.h"

namespace hone {

// A regular file's bytes, which take no memory but the system's cache. Copies share them.
class MappedFile {
 public:
  MappedFile() = default;

  // The descriptor can be closed afterwards. `name` is for the error's message.
  static StatusOr<MappedFile> Of(int fd, std::string_view name) {
    struct stat file{};
    if (fstat(fd, &file) != 0) return SystemError("cannot read {}", name);
    MappedFile mapped;
    mapped.size_ = file.st_size;
    if (mapped.size_ == 0) return mapped;
    void* const data = mmap(nullptr, mapped.size_, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED) return SystemError("cannot read {}", name);
    mapped.data_.reset(static_cast<char*>(data),
                       [size = mapped.size_](char* start) { munmap(start, size); });
    return mapped;
  }

  std::string_view bytes() const { return {data_.get(), size_}; }

 private:
  std::shared_ptr<char> data_;
  size_t size_ = 0;
};

}  // namespace hone
