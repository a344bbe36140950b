/* The least that an engine can be: it gives its first input back as its first output, without a copy. */
#include "despina/engine.h"

static const DespinaHost* _Atomic the_host;

static DespinaError* run(DespinaModel* model, const DespinaBatch* batch) {
  (void)model;
  for (size_t index = 0; index < batch->request_count; ++index) {
    DespinaTensor output = *batch->requests[index]->inputs[0];
    output.name = batch->requests[index]->output_names[0];
    const DespinaTensor* outputs[] = {&output};
    const DespinaResponse response = {.struct_size = sizeof response, .outputs = outputs, .output_count = 1};
    the_host->respond(batch->sink, index, &response);
  }
  return NULL;
}

const DespinaEngine* despina_engine(const DespinaHost* host) {
  static const DespinaEngine engine = {.struct_size = sizeof engine, .abi = DESPINA_ENGINE_ABI, .run = run};
  the_host = host;
  return &engine;
}
