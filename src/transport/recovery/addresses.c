#include "transport/recovery/addresses.h"

unsigned rw_gid_combinations(const struct rw_port_status *a, const struct rw_port_status *b,
			     struct rw_gid_combination found[RW_MAX_COMBINATIONS])
{
	unsigned count = 0;

	for (int likely = 1; likely >= 0 && a->link_layer == b->link_layer; likely--) {
		for (uint8_t i = 0; i < a->gid_count; i++) {
			for (uint8_t j = 0; j < b->gid_count; j++) {
				if (rw_gids_compatible(&a->gids[i], &b->gids[j]) &&
				    (i + j == 0 ||
				     rw_gids_share_subnet(&a->gids[i], &b->gids[j])) == likely)
					found[count++] = (struct rw_gid_combination){ i, j };
			}
		}
	}
	return count;
}

bool rw_ports_compatible(const struct rw_port_status *a, const struct rw_port_status *b)
{
	struct rw_gid_combination found[RW_MAX_COMBINATIONS];

	return rw_gid_combinations(a, b, found);
}

bool rw_ports_share_subnet(const struct rw_port_status *a, const struct rw_port_status *b)
{
	for (unsigned i = 0; i < a->gid_count; i++)
		for (unsigned j = 0; j < b->gid_count; j++)
			if (rw_gids_share_subnet(&a->gids[i], &b->gids[j]))
				return true;
	return false;
}
