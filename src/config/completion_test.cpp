#include "config/test_support.h"

namespace despina::config {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

TensorSpec floats(std::string name, Shape shape) {
  return {std::move(name), DataType::fp32, std::move(shape)};
}

Signature x_to_y(Shape x, Shape y) { return {{floats("x", std::move(x))}, {floats("y", std::move(y))}}; }

Result<ModelConfig> completed(std::string_view text, const Signature& signature,
                              const CompletionOptions& options = {}) {
  return complete(ModelFolder().read(text).value(), signature, options);
}

/// A config with the input `x` on line 1, the output `y` on line 2 and `rest` on line 3.
std::string written(const std::string& x, const std::string& y, const std::string& rest = "") {
  return "input { name: 'x' data_type: TYPE_FP32 " + x + " }\noutput { name: 'y' data_type: TYPE_FP32 " + y +
         " }\n" + rest;
}

TEST(Completion, AModelWithAVariableFirstDimensionEverywhereBatches) {
  const ModelConfig config = completed("", x_to_y({-1, 3, -1}, {-1})).value();
  EXPECT_EQ(config.max_batch_size, 4);
  EXPECT_THAT(config.dynamic_batching.value().preferred_sizes, ElementsAre(4));
  EXPECT_THAT(config.inputs.at(0).dims, ElementsAre(3, -1));
  EXPECT_FALSE(config.inputs[0].reshape);
  EXPECT_THAT(config.outputs.at(0).dims, ElementsAre(1));
  EXPECT_THAT(config.outputs[0].reshape.value(), IsEmpty());
  EXPECT_TRUE(config.implied.max_batch_size && config.implied.dynamic_batching &&
              config.implied.instance_count);
}

TEST(Completion, OneFixedFirstDimensionRulesBatchingOut) {
  const ModelConfig config = completed("", x_to_y({-1, 3}, {2})).value();
  EXPECT_EQ(config.max_batch_size, 0);
  EXPECT_FALSE(config.dynamic_batching);
  EXPECT_THAT(config.inputs.at(0).dims, ElementsAre(-1, 3));
  EXPECT_FALSE(config.implied.max_batch_size || config.implied.dynamic_batching);

  EXPECT_THAT(problems_in(completed("\nmax_batch_size: 8", x_to_y({-1, 3}, {2}))),
              ElementsAre(problem(2, "output 'y' has shape [2], with no variable first dimension")));
}

TEST(Completion, TheDefaultBatchSizeDecidesOnTheScheduler) {
  const Signature signature = x_to_y({-1, 3}, {-1, 3});
  const ModelConfig none = completed("", signature, {.default_max_batch_size = 0}).value();
  EXPECT_THAT(none.inputs.at(0).dims, ElementsAre(-1, 3));
  const ModelConfig one = completed("", signature, {.default_max_batch_size = 1}).value();
  EXPECT_THAT(one.inputs.at(0).dims, ElementsAre(3));
  EXPECT_FALSE(one.dynamic_batching);
}

TEST(Completion, WhatIsWrittenIsNotImplied) {
  const Signature signature = x_to_y({-1, 3}, {-1, 3});
  const ModelConfig sized = completed("max_batch_size: 16", signature).value();
  EXPECT_THAT(sized.dynamic_batching.value().preferred_sizes, ElementsAre(16));
  EXPECT_FALSE(sized.implied.max_batch_size);
  EXPECT_TRUE(sized.implied.dynamic_batching);

  const ModelConfig scheduled = completed("dynamic_batching { preferred_batch_size: 2 }", signature).value();
  EXPECT_TRUE(scheduled.implied.max_batch_size);
  EXPECT_FALSE(scheduled.implied.dynamic_batching);
}

TEST(Completion, RulesThatWaitedForTheBatchSizeApplyAfterwards) {
  EXPECT_THAT(
      problems_in(completed("dynamic_batching { preferred_batch_size: 8 }", x_to_y({-1, 3}, {-1, 3}))),
      ElementsAre(problem(1, "8 is above max_batch_size 4")));
}

TEST(Completion, AConfigWithBothListsIsLeftAlone) {
  Signature signature = x_to_y({-1, 3}, {-1, 3});
  signature.outputs.push_back(floats("unlisted", {5}));
  const ModelConfig config = completed(written("dims: 3", "dims: 3", "max_batch_size: 8"), signature).value();
  EXPECT_FALSE(config.dynamic_batching);
  EXPECT_THAT(config.outputs, SizeIs(1));
}

TEST(Completion, OnlyTheEmptyListIsFilledAndLabelsStay) {
  const ModelFolder model;
  model.write("labels.txt", "cat\ndog\n");
  const ModelConfig read =
      model.read("output { name: 'y' data_type: TYPE_FP32 dims: 2 label_filename: 'labels.txt' }").value();
  const ModelConfig config = complete(read, x_to_y({-1, 3}, {-1, 2}), {}).value();
  EXPECT_EQ(config.max_batch_size, 4);
  EXPECT_THAT(config.inputs.at(0).dims, ElementsAre(3));
  EXPECT_THAT(config.outputs.at(0).labels, ElementsAre("cat", "dog"));
}

TEST(Completion, AnEntryThatGivesTheWholeShapeKeepsBatchingOff) {
  const ModelConfig config =
      completed("input { name: 'x' data_type: TYPE_FP32 dims: [-1, 3] }", x_to_y({-1, 3}, {-1, 2})).value();
  EXPECT_EQ(config.max_batch_size, 0);
  EXPECT_THAT(config.outputs.at(0).dims, ElementsAre(-1, 2));
}

TEST(Completion, AScalarShowsAsOneElementAndReachesTheEngineWithNoDimension) {
  for (const std::string& text : {std::string(), written("dims: 1", "dims: 1")}) {
    const ModelConfig config = completed(text, x_to_y({}, {})).value();
    EXPECT_THAT(config.inputs.at(0).dims, ElementsAre(1));
    EXPECT_THAT(config.inputs[0].reshape.value(), IsEmpty());
    EXPECT_THAT(config.outputs.at(0).reshape.value(), IsEmpty());
    EXPECT_FALSE(to_json(config).contains("reshape"));
  }
}

TEST(Completion, ATensorOfAnyRankMustBeWrittenAndMayThenHaveAnyShape) {
  Signature signature = x_to_y({}, {-1});
  signature.inputs[0].any_rank = true;
  EXPECT_THAT(problems_in(completed("", signature)), ElementsAre(problem(1, "gives no shape for input 'x'")));
  EXPECT_FALSE(completed(written("dims: 1", "dims: 1"), signature).value().inputs.at(0).reshape);
  EXPECT_TRUE(completed(written("dims: [2, 2]", "dims: 1 reshape {}", "max_batch_size: 2"), signature));
}

TEST(Completion, AnInputWithADefaultIsOfferedOnlyIfListed) {
  Signature signature = x_to_y({-1, 3}, {-1, 3});
  signature.inputs.emplace_back(floats("bias", {3})).optional = true;
  const ModelConfig config = completed("", signature).value();
  EXPECT_THAT(config.inputs, SizeIs(1));
  EXPECT_EQ(config.max_batch_size, 4);

  const std::string bias = "input { name: 'bias' data_type: TYPE_FP32 dims: 3 optional: true }";
  EXPECT_TRUE(
      completed(written("dims: [-1, 3]", "dims: [-1, 3]", bias), signature).value().inputs.at(1).optional);
}

TEST(Completion, WhenItIsOffTheConfigMustBeWhole) {
  const Signature signature = x_to_y({2}, {2});
  const CompletionOptions off{.auto_complete = false};
  EXPECT_TRUE(completed(written("dims: 2", "dims: 2"), signature, off));
  EXPECT_THAT(problems_in(completed("", signature, off)),
              ElementsAre(HasSubstr("input 'x'"), HasSubstr("lists no output")));
  EXPECT_THAT(problems_in(complete(config_for_model_file("a.onnx").value(), signature, off)),
              ElementsAre(HasSubstr("has no config.pbtxt")));
}

TEST(Completion, ASignatureWithNoOutputsSaysNothing) {
  EXPECT_THAT(completed(written("dims: 2", "dims: 2"), {}).value().inputs, SizeIs(1));
  EXPECT_EQ(completed("", {}).value().max_batch_size, 0);
}

TEST(Agreement, ShapesMustFitTheModelsOwn) {
  const auto problems = [](const std::string& text) {
    return problems_in(completed(text, x_to_y({-1, 6}, {-1, 2})));
  };
  EXPECT_THAT(problems(written("dims: [5, 6]", "dims: [-1, -1]")), IsEmpty());
  EXPECT_THAT(problems(written("dims: [2, 3] reshape { shape: 6 }", "dims: 2", "max_batch_size: 2")),
              IsEmpty());
  EXPECT_THAT(problems(written("dims: [-1, -1]", "dims: [-1, 3]")),
              ElementsAre(problem(1, "the model's is [-1,6]"), problem(2, "make its dims [-1,2]")));
  EXPECT_THAT(problems(written("dims: [-1, 6]", "dims: 2", "max_batch_size: 2")),
              ElementsAre(AllOf(problem(1, "has shape [-1,-1,6]"), HasSubstr("make its dims [6]"))));
  EXPECT_THAT(problems(written("dims: 6 reshape { shape: [2, 3] }", "dims: 2", "max_batch_size: 2")),
              ElementsAre(problem(1, "make its reshape [6]")));
}

TEST(Agreement, NamesTypesAndTheNumberOfInputsMustBeTheModelsOwn) {
  const std::string text = written("dims: 2", "dims: 2");
  const auto problems = [&](std::vector<TensorSpec> inputs) {
    return problems_in(completed(text, {std::move(inputs), {floats("y", {2})}}));
  };
  EXPECT_THAT(problems({{"x", DataType::bytes, {2}}}),
              ElementsAre(problem(
                  1, "configuration expects datatype TYPE_FP32 for input 'x', model provides TYPE_STRING")));
  EXPECT_THAT(problems({floats("x", {2}), floats("mask", {2})}),
              ElementsAre(AllOf(problem(1, "configuration expects 1 inputs, model provides 2"),
                                HasSubstr("'mask'"))));
  EXPECT_THAT(problems({}), ElementsAre(problem(1, "no input named 'x'"),
                                        problem(1, "configuration expects 1 inputs, model provides 0")));
  EXPECT_THAT(problems({floats("X", {2})}),
              ElementsAre(problem(1, "did you mean 'X'?"), problem(1, "'X' (TYPE_FP32 [2]) is not listed")));
  EXPECT_THAT(problems_in(completed(written("dims: 2 optional: true", "dims: 2"), x_to_y({2}, {2}))),
              ElementsAre(problem(1, "no default value")));
}

TEST(Agreement, InputsThatTheServerAddsCountAsListed) {
  const Signature signature{{floats("x", {-1}),
                             floats("lengths", {-1}),
                             {"start", DataType::int32, {-1, 1}},
                             floats("before", {-1, 8})},
                            {floats("y", {-1, 2}), floats("after", {-1, 8})}};
  EXPECT_THAT(
      problems_in(completed(written("dims: [-1, 2] allow_ragged_batch: true", "dims: 2", R"(max_batch_size: 2
    batch_input { target_name: "lengths" data_type: TYPE_FP32 source_input: "x" }
    sequence_batching {
      control_input { name: "start" control { int32_false_true: [0, 1] } }
      state { input_name: "before" output_name: "after" data_type: TYPE_FP32 dims: 8 }
    })"),
                            signature)),
      IsEmpty());
}

}  // namespace
}  // namespace despina::config
