#include "telemetry/tracer.h"

#include <csignal>
#include <fstream>
#include <set>
#include <thread>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <sys/resource.h>

#include "telemetry/recording.h"
#include "telemetry/trace_file.h"
#include "tensor/string_elements.h"
#include "testing/property.h"
#include "testing/temporary_folder.h"

namespace despina::telemetry {
namespace {

using despina::testing::pick;
using despina::testing::TemporaryFolder;
using nlohmann::json;
using ::testing::ElementsAre;

Logger silence() {
  return {{}, [](std::string_view) {}};
}

std::vector<std::string> ids_in(const std::filesystem::path& file) {
  std::vector<std::string> ids;
  for (const json& entry : json::parse(std::ifstream(file))) {
    if (entry.contains("model_name")) ids.push_back(entry.value("request_id", ""));
  }
  return ids;
}

TraceOptions everything(const std::filesystem::path& file, std::int32_t count = -1,
                        std::uint32_t frequency = 0) {
  return {.settings = {.level = {true, true}, .rate = 1, .count = count, .log_frequency = frequency},
          .file = file};
}

std::shared_ptr<Trace> start(Tracer& tracer, std::string_view id) {
  std::shared_ptr<Trace> trace = tracer.sample("model", {});
  trace->identify("model", 1, id);
  return trace;
}

TraceTree record(const std::function<void(Trace&)>& script) {
  std::atomic<std::uint64_t> last_id;
  TraceTree ended;
  script(*start_recording({true, true}, last_id, [&](TraceTree tree) { ended = std::move(tree); }));
  return ended;
}

PROPERTY(Tracer, TheFileIsJsonWhateverATraceHolds) {
  const TemporaryFolder folder;
  const auto noise = *rc::gen::arbitrary<std::string>();
  std::string strings;
  append_string_element(strings, noise);
  {
    Tracer tracer(everything(folder.path() / "t"), silence());
    const std::shared_ptr<Trace> trace = start(tracer, noise);
    trace->child();  // As for a step that no model took.
    trace->child()->identify("step" + noise, 1, noise);
    trace->note_failure(noise);
    trace->note_tensors(Trace::Flow::input,
                        {{Tensor{noise, *data_type_from_number(pick(1, 14)), {}, Buffer::copy_of(noise)},
                          Tensor{noise, DataType::bytes, {1}, Buffer::copy_of(strings)}}});
  }
  RC_ASSERT(json::parse(std::ifstream(folder.path() / "t")).size() == 4U);
}

TEST(Tracer, TracesFromManyThreadsAreEachInOneFullFile) {
  const TemporaryFolder folder;
  {
    Tracer tracer(everything(folder.path() / "t", -1, 100), silence());
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, thread] {
        for (int n = 0; n < 250; ++n) start(tracer, std::format("{}.{}", thread, n));
      });
    }
  }
  std::set<std::string> seen;
  for (int file = 0; file < 10; ++file) {
    const std::vector<std::string> ids = ids_in(folder.path() / std::format("t.{}", file));
    EXPECT_EQ(ids.size(), 100U);
    seen.insert_range(ids);
  }
  EXPECT_EQ(seen.size(), 1000U);
}

TEST(Tracer, TheFileOfACountWaitsForItsSlowestTrace) {
  const TemporaryFolder folder;
  {
    Tracer tracer(everything(folder.path() / "t", 2), silence());
    const std::shared_ptr<Trace> slow = start(tracer, "slow");
    start(tracer, "quick");
    EXPECT_FALSE(tracer.is_on());
  }
  EXPECT_THAT(ids_in(folder.path() / "t.0"), ElementsAre("quick", "slow"));
}

TEST(Tracer, ATraceMayOutliveIt) {
  const TemporaryFolder folder;
  std::shared_ptr<Trace> late;
  {
    Tracer tracer(everything(folder.path() / "t"), silence());
    start(tracer, "early");
    late = start(tracer, "late");
  }
  late->child().reset();
  late.reset();
  EXPECT_THAT(ids_in(folder.path() / "t"), ElementsAre("early"));
}

TEST(Recording, AnEndlessStreamStaysWithinItsLimitsAndKeepsItsEnd) {
  const Tensor large{"x", DataType::uint8, {}, Buffer::from_string(std::string(max_trace_bytes / 2, 'x'))};
  const TraceTree tree = record([&](Trace& trace) {
    for (int n = 1; n <= 10'000; ++n) {
      trace.mark(Mark::grpc_send_end, TimePoint(Duration(n)));
      trace.child();
    }
    trace.mark(Mark::request_end, {});
    trace.note_tensors(Trace::Flow::output, {{large, large}});
  });
  const TraceRecord& root = tree.records.front();
  EXPECT_EQ(tree.records.size(), max_trace_records);
  ASSERT_EQ(root.moments.size(), max_record_moments + 1);
  EXPECT_EQ(root.moments[max_record_moments - 1].time, TimePoint(Duration(10'000)));
  EXPECT_EQ(root.tensors.at(0).tensor.data.size(), large.data.size());
  EXPECT_EQ(root.tensors.at(1).omitted_bytes, large.data.size());
  EXPECT_LE(tree.bytes, max_trace_bytes);
}

TEST(TraceFile, StaysValidWhenAWriteFailsHalfwayOrItsUserEmptiesIt) {
  const TemporaryFolder folder;
  const std::unique_ptr<TraceSink> file = trace_file(folder.path() / "t", silence());
  const auto write = [&](const std::string& id) {
    return file->write({{record([&](Trace& trace) { trace.identify("model", 1, id); })}}, {}).has_value();
  };
  ASSERT_TRUE(write("first"));

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{1000, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const bool fitted = write(std::string(2000, 'x'));
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_FALSE(fitted);
  ASSERT_TRUE(write("second"));
  EXPECT_THAT(ids_in(folder.path() / "t"), ElementsAre("first", "second"));

  folder.write("t", "");
  ASSERT_TRUE(write("third"));
  EXPECT_THAT(ids_in(folder.path() / "t"), ElementsAre("third"));
}

TEST(TraceFile, KeepsTheTracesThatCannotGoToANumberedFile) {
  const TemporaryFolder folder;
  folder.write("t.0/in the way", "");
  {
    Tracer tracer(everything(folder.path() / "t", -1, 1), silence());
    start(tracer, "first");
    start(tracer, "second");
  }
  EXPECT_THAT(ids_in(folder.path() / "t"), ElementsAre("first", "second"));
}

}  // namespace
}  // namespace despina::telemetry
