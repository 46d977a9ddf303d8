#include "function.h"

#include "standin.h"
#include "symbols.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* The shape of the table before 2.19. It starts with send/recv and a one-rank sum of each type. */
enum {
	OLD_TYPES = 10,
	OLD_OPERATORS = 6,
	OLD_FIRST_COLLECTIVE = 1 + OLD_TYPES,
	OLD_ENTRY_BYTES = 16,
	OLD_RING = 1
};

static const struct name {
	const char *ours, *nccls;
} collective_names[COLLECTIVES] = {
	[BROADCAST] = { "broadcast", "Broadcast" },
	[REDUCE] = { "reduce", "Reduce_Sum_f32" },
	[ALL_GATHER] = { "allgather", "AllGather" },
	[REDUCE_SCATTER] = { "reducescatter", "ReduceScatter_Sum_f32" },
	[ALL_REDUCE] = { "allreduce", "AllReduce_Sum_f32" },
}, protocol_names[PROTOCOLS] = {
	[PROTOCOL_LL] = { "LL", "LL" },
	[PROTOCOL_LL128] = { "LL128", "LL128" },
	[PROTOCOL_SIMPLE] = { "Simple", "SIMPLE" },
};

static struct symbol table, old_table;
static const void *ring_functions[COLLECTIVES][PROTOCOLS];

/* The host's copy of the table points at empty functions that have the device's names. */
static const void *find_ring_function(enum collective collective, enum protocol protocol)
{
	char name[64], mangled[96];

	snprintf(name, sizeof(name), "ncclDevFunc_%s_RING_%s", collective_names[collective].nccls,
		 protocol_names[protocol].nccls);
	snprintf(mangled, sizeof(mangled), "_Z%zu%sv", strlen(name), name);
	return symbol_named(mangled).address;
}

static void find_tables(void)
{
	table = symbol_named("ncclDevFuncTable");
	old_table = symbol_named("_ZL9ncclKerns");
	if (!table.address && !old_table.address)
		standin_die("this NCCL has no table of device functions");
	for (enum collective c = 0; c < COLLECTIVES; c++)
		for (enum protocol p = 0; p < PROTOCOLS; p++)
			ring_functions[c][p] = find_ring_function(c, p);
}

static bool look_up(unsigned id, struct function *function)
{
	const void *const *entries = (void *)table.address;

	if (id >= table.size / sizeof(*entries) || !entries[id])
		return false;
	for (enum collective c = 0; c < COLLECTIVES; c++) {
		for (enum protocol p = 0; p < PROTOCOLS; p++) {
			if (entries[id] == ring_functions[c][p]) {
				*function = (struct function){ c, p };
				return true;
			}
		}
	}
	return false;
}

/* The number's digits are the collective, operator, type, algorithm and protocol. */
static bool work_out(unsigned id, struct function *function)
{
	size_t each = (old_table.size / OLD_ENTRY_BYTES - OLD_FIRST_COLLECTIVE) / COLLECTIVES;
	size_t algorithms = each / OLD_OPERATORS / OLD_TYPES / PROTOCOLS;
	size_t row = (size_t)id - OLD_FIRST_COLLECTIVE;

	if (row >= each * COLLECTIVES || row / PROTOCOLS % algorithms != OLD_RING)
		return false;
	*function = (struct function){ (enum collective)(row / each), row % PROTOCOLS };
	return true;
}

struct function function_of(unsigned id)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static _Atomic unsigned last = ~0U;
	struct function function;

	pthread_once(&once, find_tables);
	if (!(table.address ? look_up(id, &function) : work_out(id, &function)))
		standin_die("NCCL chose function %u, which is not on the ring; unset NCCL_ALGO",
			    id);
	if (atomic_exchange(&last, id) != id)
		fprintf(stderr, "CUDA stand-in: %s runs in %s\n",
			collective_names[function.collective].ours,
			protocol_names[function.protocol].ours);
	return function;
}
