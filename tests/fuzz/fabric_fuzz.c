/* Any bytes give a fabric that the engine can run, or a printable cause. */
#include <string.h>

#include "sim/engine/engine.h"

#define MAX_PORTS_RUN 64
#define MAX_EVENTS 200

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void run_its_faults(const struct sim_spec *spec)
{
	struct sim_engine *engine = sim_engine_create(spec, &(struct sim_engine_host){ 0 });

	for (int i = 0; i < MAX_EVENTS && sim_engine_next(engine) != SIM_NEVER; i++)
		sim_engine_step(engine, sim_engine_next(engine));
	sim_engine_destroy(engine);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct sim_error error = { .text = "" };
	struct sim_spec *spec = sim_spec_parse((const char *)data, size, &error);

	if (!spec && (!error.text[0] || strpbrk(error.text, "\n\r\033")))
		abort();
	if (spec && spec->port_count <= MAX_PORTS_RUN)
		run_its_faults(spec);
	sim_spec_free(spec);
	return 0;
}
