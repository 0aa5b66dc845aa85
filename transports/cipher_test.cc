#include "transports/cipher.h"

#include <gtest/gtest.h>

#include <vector>

namespace dts::transport {
namespace {

using Bytes = std::vector<std::byte>;

class CipherTest : public testing::Test {
 protected:
  struct Record {
    Bytes sealed = Bytes(11);
    Cipher::Tag tag{};
  };

  static void SetUpTestSuite() { load_cipher().value(); }

  Record seal(std::uint64_t number) {
    Record record;
    EXPECT_TRUE(sealer.seal(number, bytes_of("head"), {bytes_of("hello "), bytes_of("world")},
                            record.sealed.data(), record.tag));
    return record;
  }
  bool opens(std::uint64_t number, Record record, std::string_view associated = "head") {
    return opener.open(number, bytes_of(associated), record.sealed, record.tag,
                       record.sealed.data()) &&
           text_of(record.sealed) == "hello world";
  }

  Cipher sealer{{std::byte{1}}};
  Cipher opener{{std::byte{1}}};
};

TEST_F(CipherTest, ARecordOpensOnlyAsItWasSealed) {
  const Record record = seal(7);
  EXPECT_NE(text_of(record.sealed), "hello world");
  EXPECT_FALSE(opens(8, record));
  EXPECT_FALSE(opens(7, record, "tail"));
  for (std::size_t i = 0; i < record.sealed.size() + record.tag.size(); ++i) {
    Record changed = record;
    (i < record.tag.size() ? changed.tag[i] : changed.sealed[i - record.tag.size()]) ^=
        std::byte{1};
    EXPECT_FALSE(opens(7, changed)) << i;
  }
  EXPECT_TRUE(opens(7, record));
}

TEST_F(CipherTest, AnotherSecretOpensNothing) {
  Record record = seal(0);
  EXPECT_FALSE(Cipher({std::byte{2}})
                   .open(0, bytes_of("head"), record.sealed, record.tag, record.sealed.data()));
}

TEST_F(CipherTest, RecordsOpenInAnyOrderAcrossAChangeOfKey) {
  const Record before = seal(Cipher::kRecordsPerKey - 1);
  const Record after = seal(Cipher::kRecordsPerKey);
  EXPECT_TRUE(opens(Cipher::kRecordsPerKey, after));
  EXPECT_FALSE(opens(UINT64_MAX, after));
  EXPECT_TRUE(opens(Cipher::kRecordsPerKey - 1, before));
}

}  // namespace
}  // namespace dts::transport
