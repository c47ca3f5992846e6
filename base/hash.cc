#include "base/hash.h"

#include <absl/strings/escaping.h>
// OpenSSL 3's newer interface allocates, and triples the time for a key.
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace hone {

Hasher::Hasher() {
  static_assert(sizeof(SHA256_CTX) <= sizeof state_);
  SHA256_Init(reinterpret_cast<SHA256_CTX*>(state_.data()));
}

void Hasher::Add(std::string_view bytes) {
  SHA256_Update(reinterpret_cast<SHA256_CTX*>(state_.data()), bytes.data(), bytes.size());
}

std::string Hasher::Finish() {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256_Final(digest.data(), reinterpret_cast<SHA256_CTX*>(state_.data()));
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), 16});
}

std::string Hash(std::string_view bytes) {
  Hasher hasher;
  hasher.Add(bytes);
  return hasher.Finish();
}

uint64_t Hash64(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace hone
