#include "util/digest.h"

#include "tests/support/checks.h"

namespace slicewatch {
namespace {

// Hex digests are stored, so the format must never change. This digest includes the bytes 0x00, 0x01 and 0xff.
TEST(Digest, HexIsLowercaseAndZeroPadded) {
  const Digest digest = compute_sha256("abc");
  EXPECT_EQ(to_hex(digest), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(parse_hex_digest(to_hex(digest)), digest);
  EXPECT_EQ(truncate_digest(digest), 0xba7816bf8f01cfea);
}

}  // namespace
}  // namespace slicewatch
