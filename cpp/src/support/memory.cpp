#include "support/memory.hpp"

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace bayesmf::detail {

std::shared_ptr<void> allocate(std::size_t bytes) {
  constexpr std::size_t kCacheLine = 64;
  std::size_t room = bytes + kCacheLine;
  const std::shared_ptr<char[]> storage(new char[room]);
  void* first = storage.get();
#ifdef MADV_HUGEPAGE
  // Each pass has fresh arrays, and touching them first in small pages can take longer than the
  // arithmetic. NumPy gives the same advice from the same size.
  constexpr std::uintptr_t kPage = 4096;
  const std::uintptr_t skipped = -reinterpret_cast<std::uintptr_t>(first) % kPage;
  if (bytes >= std::size_t{4} << 20)
    madvise(storage.get() + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
  return {storage, std::align(kCacheLine, bytes, first, room)};
}

}  // namespace bayesmf::detail
