/*
 * Verbs that an old library lacks. Each is an indirect function, so dlvsym asks its resolver, and
 * gets NULL if the fabric file says "without". A resolver may run while the program is still being
 * loaded, so it reads a number that the launcher left in the environment, and nothing else.
 */
#include "sim/verbs/driver.h"

static bool is_absent(enum sim_verb verb)
{
	const char *digits = getenv("RAILWEAVE_SIM_ABSENT");
	uint64_t absent = 0;

	for (; digits && *digits; digits++)
		absent = absent * 10 + (uint64_t)(*digits - '0');
	if (sim_session.embedded)
		absent = sim_session.spec->absent;
	return absent & SIM_VERB_BIT(verb);
}

#define OPTIONAL(symbol, name, verb)                                           \
	static __attribute__((used)) __typeof__(sim_##name) *find_##name(void) \
	{                                                                      \
		return is_absent(SIM_VERB_##verb) ? NULL : sim_##name;         \
	}                                                                      \
	SIM_EXPORT __typeof__(sim_##name) symbol##name __attribute__((ifunc("find_" #name)))

OPTIONAL(ibv_, reg_mr_iova2, REG_MR_IOVA2);
OPTIONAL(ibv_, reg_dmabuf_mr, REG_DMABUF_MR);
OPTIONAL(_ibv_, query_gid_ex, QUERY_GID_EX);
OPTIONAL(_ibv_, query_gid_table, QUERY_GID_TABLE);
OPTIONAL(ibv_, query_ece, QUERY_ECE);
OPTIONAL(ibv_, set_ece, SET_ECE);
OPTIONAL(ibv_, query_port_speed, QUERY_PORT_SPEED);
OPTIONAL(ibv_, query_qp_data_in_order, QUERY_QP_DATA_IN_ORDER);
OPTIONAL(ibv_, is_fork_initialized, IS_FORK_INITIALIZED);
OPTIONAL(ibv_, get_pkey_index, GET_PKEY_INDEX);
