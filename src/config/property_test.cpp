#include <array>

#include <nlohmann/json.hpp>
// RapidCheck uses std::aligned_storage, which C++23 deprecates.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <rapidcheck.h>
#pragma GCC diagnostic pop

#include "config/test_support.h"

namespace despina::config {
namespace {

constexpr std::array<std::string_view, 3> valid_configs{
    R"(max_batch_size: 8
    input [ { name: "x" data_type: TYPE_FP32 dims: [ 2 , 3 ] reshape { shape: [ 6 ] } } ]
    output [ { name: "y" data_type: TYPE_FP32 dims: [ -1 ] label_filename: "labels.txt" } ]
    instance_group [ { count: 2 kind: KIND_CPU } ] parameters { key: "a" value { string_value: "b" } }
    dynamic_batching { preferred_batch_size: [ 4 ] priority_levels: 2 default_priority_level: 1
      priority_queue_policy { key: 2 value { timeout_action: DELAY } } }
    model_warmup { batch_size: 1 inputs { key: "x" value { data_type: TYPE_FP32 dims: [ 2 , 3 ] zero_data: true } } })",
    R"(sequence_batching { oldest { max_candidate_sequences: 2 }
      control_input { name: "c" control { kind: CONTROL_SEQUENCE_END fp32_false_true: [ 0 , 1 ] } }
      state { input_name: "x" output_name: "y" data_type: TYPE_FP32 dims: [ -1 ]
        initial_state { name: "z" data_type: TYPE_FP32 dims: [ 1 ] data_file: "zeros" } } })",
    R"(platform: "ensemble"
    input { name: "x" data_type: TYPE_FP32 dims: 1 } output { name: "y" data_type: TYPE_FP32 dims: 1 }
    ensemble_scheduling { step [
      { model_name: "a" input_map { key: "i" value: "x" } output_map { key: "o" value: "c" } } ,
      { model_name: "b" input_map { key: "i" value: "c" } output_map { key: "o" value: "y" } } ] })",
};

template <class Range>
auto& pick(Range& choices) {
  return choices[*rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0UZ, choices.size()))];
}

std::vector<std::string> words_of(std::string_view text) {
  return text | std::views::split(' ') | std::views::filter([](auto word) { return !word.empty(); }) |
         std::ranges::to<std::vector<std::string>>();
}

/// Changes whole words, so that many results still parse and reach the rules.
std::string mutated(std::string_view text) {
  const auto hostile = words_of(
      R"(0 -1 2147483647 9223372036854775807 -9223372036854775808 nan "" "x" ".." "\xff" { } [ ] < " # [a.b])");
  auto words = words_of(text);
  for (int changes = *rc::gen::element(1, 1, 2, 5); changes > 0; --changes) {
    const std::array<std::string, 4> replacements{pick(hostile), pick(hostile), pick(words),
                                                  *rc::gen::string<std::string>()};
    pick(words) = pick(replacements);
  }
  return words | std::views::join_with(' ') | std::ranges::to<std::string>();
}

rc::Gen<Shape> shapes() {
  return rc::gen::map(
      rc::gen::resize(
          3, rc::gen::container<std::vector<std::int64_t>>(rc::gen::element<std::int64_t>(-1, -1, 0, 1, 5))),
      [](const std::vector<std::int64_t>& sizes) { return Shape(sizes.begin(), sizes.end()); });
}

TEST(Property, AMutatedConfigGivesSettingsOrLocatedProblems) {
  const ModelFolder model;
  model.write("labels.txt", "a\n");
  model.write("initial_state/zeros", "0000");
  for (const std::string_view text : valid_configs) {
    ASSERT_THAT(problems_in(model.read(text)), ::testing::IsEmpty());
  }

  const Signature signature{{{"x", DataType::fp32, {-1, 6}}}, {{"y", DataType::fp32, {-1, -1}}}};
  const std::string file = model.path() / "config.pbtxt:";
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < 30; ++round) {
      const auto read = model.read(mutated(pick(valid_configs)));
      if (read) RC_ASSERT(nlohmann::json::accept(to_json(*read)));
      for (const std::string& line : problems_in(read ? complete(*read, signature, {}) : read)) {
        RC_ASSERT(line.starts_with(file) && line.contains("; "));
      }
    }
  }));
}

TEST(Property, ACompletedConfigAgreesWithItsModelAndStaysAsItIs) {
  const ModelConfig bare = config_for_model_file("m.onnx").value();
  EXPECT_TRUE(rc::check([&] {
    const Signature signature{{{"a", DataType::fp32, *shapes()}, {"b", DataType::bytes, *shapes()}},
                              {{"y", DataType::int8, *shapes()}}};
    const auto once = complete(bare, signature, {});
    RC_ASSERT(problems_in(once).empty());
    RC_ASSERT(to_json(complete(*once, signature, {}).value()) == to_json(*once));
  }));
}

}  // namespace
}  // namespace despina::config
