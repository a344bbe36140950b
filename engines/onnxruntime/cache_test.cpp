#include "cache.h"

#include <csignal>
#include <fstream>
#include <system_error>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "digest.h"
#include "testing/temporary_folder.h"

namespace despina::onnx {
namespace {

namespace fs = std::filesystem;

class CacheTest : public ::testing::Test {
 protected:
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder), {}}; }

  /// Makes writes past 100 bytes fail, and kill the process unless SIGXFSZ is ignored.
  static void limit_file_size() {
    const rlimit none{0, 0};
    const rlimit size{100, 100};
    setrlimit(RLIMIT_CORE, &none);
    setrlimit(RLIMIT_FSIZE, &size);
  }

  const testing::TemporaryFolder root;
  const fs::path folder = root.path() / "a" / "cache";
  const std::string content = std::string(1000, 'x');
  const Cache cache{folder, 3 * (content.size() + digest_length)};
};

TEST_F(CacheTest, GivesBackWhatWasStoredToItsOwnerAlone) {
  EXPECT_FALSE(cache.find("key"));
  EXPECT_EQ(cache.store("key", content).content, content);
  EXPECT_EQ(cache.find("key").value().content, content);
  EXPECT_FALSE(cache.find("other"));
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(files().at(0)).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(CacheTest, AnEntryOutlivesItsFolderAndTheFolderComesBack) {
  const Cache::Entry entry = cache.store("key", content);
  fs::remove_all(folder);
  entry.mapping.drop_pages();
  EXPECT_EQ(entry.content, content);
  cache.store("next", "");
  EXPECT_TRUE(cache.find("next"));
}

RC_GTEST_FIXTURE_PROP(CacheTest, AnyCutOrChangedByteMakesAMiss, (bool cut)) {
  const std::size_t size = cache.store("key", content).mapping.bytes().size();
  const std::size_t place = *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, size));
  if (cut) {
    fs::resize_file(files().at(0), place);
  } else {
    std::fstream(files().at(0)).seekp(static_cast<std::streamoff>(place)).put('!');
  }
  RC_ASSERT(!cache.find("key"));
}

TEST_F(CacheTest, TheEntryUsedLeastRecentlyMakesRoom) {
  for (const char* key : {"a", "b", "c"}) cache.store(key, content);
  const fs::path not_ours = root.write("a/cache/notes.entry", content);
  cache.find("a");
  cache.store("d", content);
  EXPECT_FALSE(cache.find("b"));
  for (const char* key : {"a", "c", "d"}) EXPECT_TRUE(cache.find(key)) << key;
  EXPECT_TRUE(fs::exists(not_ours));
}

TEST_F(CacheTest, WhatCanNeverFitEvictsNothing) {
  cache.store("small", content);
  EXPECT_THROW(cache.store("large", std::string(4000, 'x')), std::system_error);
  EXPECT_TRUE(cache.find("small"));
}

TEST_F(CacheTest, AKilledWriterLeavesNoEntryAndItsDraftIsCleared) {
  EXPECT_EXIT((limit_file_size(), cache.store("key", content)), ::testing::KilledBySignal(SIGXFSZ), "");
  const fs::path draft = files().at(0);
  EXPECT_FALSE(cache.find("key"));
  {
    const File living_writer = File::open(draft);
    flock(living_writer.descriptor(), LOCK_EX);
    cache.store("other", content);
    EXPECT_TRUE(fs::exists(draft));
  }
  cache.store("other", content);
  EXPECT_FALSE(fs::exists(draft));
}

TEST_F(CacheTest, AFullDiskLeavesNothingBehind) {
  const auto store_on_a_full_disk = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    limit_file_size();
    std::_Exit(cache.remember("key", [&] { return content; }) == content ? 0 : 1);
  };
  EXPECT_EXIT(store_on_a_full_disk(), ::testing::ExitedWithCode(0), "");
  EXPECT_THAT(files(), ::testing::IsEmpty());
}

TEST_F(CacheTest, RemembersOnlyWhereItCanWrite) {
  const auto computations = [](const Cache& tried) {
    int count = 0;
    for (int i = 0; i < 2; ++i) EXPECT_EQ(tried.remember("key", [&] { return ++count, "value"; }), "value");
    return count;
  };
  EXPECT_EQ(computations(cache), 1);
  EXPECT_EQ(computations(Cache(root.write("file", "") / "cache", 1000)), 2);
  EXPECT_EQ(computations(Cache("", 1000)), 2);
}

TEST_F(CacheTest, WritersOfTheSameKeysNeverFailOrShowEachOtherAPartialEntry) {
  std::vector<std::jthread> writers(4);
  for (std::jthread& writer : writers) {
    writer = std::jthread([&] {
      for (int i = 0; i < 40; ++i) {
        const std::string key(1, static_cast<char>('a' + i % 5));
        const std::string value(content.size(), key[0]);
        EXPECT_EQ(cache.store(key, value).content, value);
        EXPECT_EQ(cache.remember(key, [&] { return std::string(value); }), value);
      }
    });
  }
  writers.clear();
  EXPECT_LE(files().size(), 3U);
}

}  // namespace
}  // namespace despina::onnx
