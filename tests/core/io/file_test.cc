#include "core/io/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "tests/core/io/scratch.h"
#include "tests/support/status_matchers.h"

namespace portafilter {
namespace {

mode_t ModeOf(const std::string& path) {
  struct stat info {};
  EXPECT_EQ(lstat(path.c_str(), &info), 0);
  return info.st_mode;
}

TEST(FileTest, ReplacesAFileAndKeepsItsPermissions) {
  const Scratch scratch;
  const std::string path = scratch.Write("a", "the old contents");
  ASSERT_EQ(chmod(path.c_str(), 0640), 0);
  const std::string large(200000, '\0');
  scratch.Write("a", large);
  EXPECT_EQ(scratch.Read("a"), large);
  EXPECT_EQ(ModeOf(path), S_IFREG | 0640);
  EXPECT_EQ(scratch.Names(), "a");
}

TEST(FileTest, NamesThePathAndTheCause) {
  const Scratch scratch;
  EXPECT_ERROR(ReadFile(scratch.Path("absent")), "absent': No such file");
  EXPECT_EQ(ReadFile(scratch.Path("absent")).status().code(),
            StatusCode::kNotFound);
  EXPECT_ERROR(ReadFile(scratch.Path("")), "Is a directory");
  EXPECT_ERROR(ReadFile(scratch.Write("a", "12345"), 4), "limit of 4 B");
  EXPECT_ERROR(WriteFileAtomically(scratch.Path("no/a"), "x"), "No such file");
  EXPECT_ERROR(WriteFileAtomically(scratch.Path(""), "x"), "Is a directory");
}

TEST(FileTest, KeepsTheOldFileWhenSpaceRunsOut) {
  const Scratch scratch;
  const std::string path = scratch.Write("a", "old");
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small = {100, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  const Status status = WriteFileAtomically(path, std::string(1000, 'x'));
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_ERROR(status, "cannot write");
  EXPECT_EQ(scratch.Read("a"), "old");
  EXPECT_EQ(scratch.Names(), "a");
}

TEST(FileDeathTest, KeepsTheOldFileWhenTheWriterIsKilled) {
  const Scratch scratch;
  const std::string path = scratch.Write("a", "old");
  const auto die_while_writing = [&] {
    const rlimit small = {100, 100};
    std::signal(SIGXFSZ, [](int /*signal*/) { raise(SIGKILL); });
    setrlimit(RLIMIT_FSIZE, &small);
    return WriteFileAtomically(path, std::string(1000, 'x')).ok();
  };
  EXPECT_EXIT(die_while_writing(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(scratch.Read("a"), "old");
}

TEST(FileTest, WritesThroughLinksEvenDanglingOnes) {
  const Scratch scratch;
  ASSERT_EQ(symlink("target", scratch.Path("link").c_str()), 0);
  for (const char* contents : {"first", "second"}) {
    EXPECT_TRUE(S_ISLNK(ModeOf(scratch.Write("link", contents))));
    EXPECT_EQ(scratch.Read("target"), contents);
  }
  ASSERT_EQ(symlink("loop", scratch.Path("loop").c_str()), 0);
  EXPECT_ERROR(WriteFileAtomically(scratch.Path("loop"), "x"),
               "symbolic links");
}

TEST(FileTest, WritesAtThePositionOfAnOpenDescriptor) {
  const Scratch scratch;
  const int log = open(scratch.Write("log", "").c_str(), O_WRONLY);
  ASSERT_EQ(write(log, "a", 1), 1);
  EXPECT_OK(WriteFileAtomically(StrCat("/dev/fd/", log), "b"));
  ASSERT_EQ(write(log, "c", 1), 1);
  close(log);
  EXPECT_EQ(scratch.Read("log"), "abc");
}

TEST(FileTest, StagedFilesAreTakenBackIfALaterOneFails) {
  const Scratch scratch;
  scratch.Write("old", "kept");
  {
    const std::string_view contents[] = {"new"};
    StagedFiles files;
    for (const char* name : {"old", "fresh", "blocked"}) {
      ASSERT_OK(files.Add(scratch.Path(name), contents));
    }
    ASSERT_EQ(mkdir(scratch.Path("blocked").c_str(), 0700), 0);
    EXPECT_ERROR(files.Commit(), "blocked': Is a directory");
  }
  EXPECT_EQ(scratch.Read("old"), "kept");
  EXPECT_EQ(scratch.Names(), "blocked old");
}

TEST(FileTest, WritesIntoAPipe) {
  const Scratch scratch;
  ASSERT_EQ(mkfifo(scratch.Path("pipe").c_str(), 0600), 0);
  const int reader = open(scratch.Path("pipe").c_str(), O_RDONLY | O_NONBLOCK);
  EXPECT_TRUE(S_ISFIFO(ModeOf(scratch.Write("pipe", "abc"))));
  std::string received(3, ' ');
  EXPECT_EQ(read(reader, received.data(), received.size()), 3);
  EXPECT_EQ(received, "abc");
  close(reader);
}

}  // namespace
}  // namespace portafilter
