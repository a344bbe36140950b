#include <atomic>
#include <numeric>
#include <ranges>

#include "steps/backends.h"
#include "steps/delay.h"
#include "tensor/string_elements.h"

namespace despina::steps {
namespace {

using std::chrono::milliseconds;

// Requests that have let go of their instance are in no queue, so they have a limit of their own.
constexpr std::size_t max_open_bytes = 256 << 20;
constexpr std::size_t max_open_requests = 4096;

/// What one request asks for. The times are in milliseconds.
struct Script {
  const Tensor* elements = nullptr;
  std::size_t count = 0;
  std::span<const std::uint32_t> delays;  ///< Before each element; empty for none.
  std::uint64_t wait = 0;                 ///< Before the instance takes another request.

  std::size_t weight() const {
    return std::max(elements->data.size() + delays.size_bytes(), max_open_bytes / max_open_requests);
  }
};

std::span<const std::uint32_t> times_in(const Tensor* input) {
  return input == nullptr ? std::span<const std::uint32_t>() : input->data.as<std::uint32_t>();
}

std::uint64_t total(std::span<const std::uint32_t> times) {
  return std::accumulate(times.begin(), times.end(), std::uint64_t{0});
}

Result<Script> read_script(const engine::Call& call, bool decoupled) {
  const Tensor* elements = find_tensor(call.inputs, "IN");
  const Tensor* delays = find_tensor(call.inputs, "DELAY");
  const Script script{elements, element_count(elements->shape).value_or(0), times_in(delays),
                      total(times_in(find_tensor(call.inputs, "WAIT")))};
  if (!decoupled && script.count > 1) {
    return fail(Code::invalid_argument,
                "input 'IN' has {} elements, but only a decoupled model answers twice", script.count);
  }
  if (script.count > max_responses) {
    return fail(Code::invalid_argument, "input 'IN' has {} elements; the limit is {}", script.count,
                max_responses);
  }
  if (delays != nullptr && script.delays.size() != script.count) {
    return fail(Code::invalid_argument,
                "input 'DELAY' has {} elements, but needs one for each of the {} in 'IN'",
                script.delays.size(), script.count);
  }
  if (const std::uint64_t longest = std::max(total(script.delays), script.wait); longest > max_delay_ms) {
    return fail(Code::invalid_argument, "input '{}' comes to {} ms; the limit is {}",
                longest == script.wait ? "WAIT" : "DELAY", longest, max_delay_ms);
  }
  return script;
}

/// What the requests of one model share.
struct Stage {
  bool decoupled = false;
  Shape element_shape;
  Shape index_shape;
  std::atomic<std::size_t> open_bytes = 0;
  Timer timer;
};

/// Plays one request's script. After `start`, only the timer's thread touches it.
class Playback : public std::enable_shared_from_this<Playback> {
 public:
  Playback(Stage& stage, const engine::Batch& batch, std::size_t index, const Script& script)
      : stage_(stage), sink_(batch.sink), index_(index), call_(batch.calls[index]), script_(script) {}

  void start() {
    const std::size_t open_bytes = stage_.open_bytes += script_.weight();
    // Past the limit a request keeps its instance to the end, and those behind it wait in the queue.
    if (open_bytes <= max_open_bytes) {
      stage_.timer.run_after(milliseconds(script_.wait), ended_.get_token(), [self = shared_from_this()] {
        if (!self->ended_.stop_requested()) self->sink_->release_instance();
      });
    }
    send_after(next_delay());
  }

 private:
  Duration next_delay() const {
    return milliseconds(sent_ < script_.delays.size() ? script_.delays[sent_] : 0);
  }

  // Even with no delay each response takes its turn at the timer, so a long request holds up no other.
  void send_after(Duration delay) {
    stage_.timer.run_after(delay, call_.callers.front(), [self = shared_from_this()] { self->send(); });
  }

  void send() {
    if (call_.is_cancelled()) return end(cancelled());
    if (sent_ == script_.count) return end({});
    if (!stage_.decoupled) return end({.outputs = take_element()});
    if (!sink_->has_room(index_, [self = shared_from_this()] { self->send_after({}); })) return;
    sink_->respond(index_, {.outputs = take_element(), .last = false});
    send_after(next_delay());
  }

  std::vector<Tensor> take_element() {
    const Tensor& elements = *script_.elements;
    std::size_t size = element_size(elements.type);
    if (elements.type == DataType::bytes) {
      std::string_view rest = elements.data.view().substr(offset_);
      take_string_element(rest);
      size = elements.data.size() - offset_ - rest.size();
    }
    return {{"OUT", elements.type, stage_.element_shape,
             elements.data.slice(std::exchange(offset_, offset_ + size), size)},
            {"IDX", DataType::uint32, stage_.index_shape, filled(1, sent_++)}};
  }

  void end(Response last) {
    stage_.open_bytes -= script_.weight();
    ended_.request_stop();
    sink_->respond(index_, std::move(last));
  }

  Stage& stage_;
  const std::shared_ptr<engine::Sink> sink_;
  const std::size_t index_;
  const engine::Call& call_;
  const Script script_;
  std::uint32_t sent_ = 0;
  std::size_t offset_ = 0;
  std::stop_source ended_;
};

/// The shape of an output that holds one element.
Shape single(const config::ModelConfig& config, std::string_view name, Requirements& requirements) {
  const config::TensorConfig* output = find_tensor(config.outputs, name);
  if (output == nullptr) return {};
  Shape shape(engine_dims(*output).size(), 1);
  if (!matches(shape, engine_dims(*output))) {
    requirements.add(config::Place("output")[output - config.outputs.data()],
                     "output '{}' has dims {}, but holds one element; write 'dims: [1]'", name,
                     to_string(output->dims));
  }
  return shape;
}

class Repeat final : public engine::Engine {
 public:
  Repeat(const config::ModelConfig& config, Requirements& requirements)
      : stage_{.decoupled = config.decoupled,
               .element_shape = single(config, "OUT", requirements),
               .index_shape = single(config, "IDX", requirements)} {}

  const engine::Traits& traits() const override { return traits_; }

  void run(engine::Batch batch) override {
    for (const auto& [index, call] : std::views::enumerate(batch.calls)) {
      if (const auto script = read_script(call, stage_.decoupled)) {
        std::make_shared<Playback>(stage_, batch, index, *script)->start();
      } else {
        batch.sink->respond(index, {.error = script.error()});
      }
    }
  }

 private:
  engine::Traits traits_;
  Stage stage_;
};

}  // namespace

Loaded load_repeat(const config::ModelConfig& config, const engine::ModelSource&, engine::Services) {
  Requirements requirements(config);
  const config::TensorConfig* elements = find_tensor(config.inputs, "IN");
  requirements.expect_tensors({{"IN"}, {"DELAY", DataType::uint32, false}, {"WAIT", DataType::uint32, false}},
                              {{"OUT", elements == nullptr ? std::nullopt : std::optional(elements->type)},
                               {"IDX", DataType::uint32, false}});
  if (config.max_batch_size != 0) {
    requirements.add(config::Place("max_batch_size"),
                     "max_batch_size is {}, but backend 'repeat' takes no batches; make it 0",
                     config.max_batch_size);
  }
  auto engine = std::make_unique<Repeat>(config, requirements);
  TRY(requirements.verdict());
  return engine;
}

}  // namespace despina::steps
