/*
 * Members of one plane are paired; failing plane numbers, those that share a subnet; and the rest
 * by position. Where one end has more members of a kind, they go round the other's.
 */
#include "transport/path/pairing.h"

#include "transport/path/peer.h"
#include "transport/path/ports.h"

enum side {
	LOCAL,
	REMOTE
};

/* These add up. Two members whose sum is positive are alike. */
enum affinity {
	OTHER_PLANE = -4,
	ANY_SUBNET = 1,
	CHOSEN_SUBNET = 2,
	SAME_PLANE = 4,
	MOST_AFFINITY = SAME_PLANE + CHOSEN_SUBNET,
};

struct member {
	const struct rw_port_status *status;
	int plane;
	unsigned pairs;
};

struct matching {
	struct member members[2][RW_MAX_MEMBERS];
	unsigned counts[2];
	struct rw_pairing *pairing;
};

static int subnet_affinity(const struct rw_port_status *a, const struct rw_port_status *b)
{
	for (unsigned i = 0; i < a->gid_count; i++)
		for (unsigned j = 0; j < b->gid_count; j++)
			if (rw_gids_share_subnet(&a->gids[i], &b->gids[j]))
				return i + j ? ANY_SUBNET : CHOSEN_SUBNET;
	return 0;
}

static int affinity(const struct member *a, const struct member *b)
{
	int sum = subnet_affinity(a->status, b->status);

	if (a->plane < 0 || b->plane < 0)
		return sum;
	return sum + (a->plane == b->plane ? SAME_PLANE : OTHER_PLANE);
}

static void join(struct matching *matching, enum side side, unsigned index, unsigned partner)
{
	struct rw_pairing *pairing = matching->pairing;

	pairing->pairs[pairing->count].local = (uint8_t)(side == LOCAL ? index : partner);
	pairing->pairs[pairing->count].remote = (uint8_t)(side == LOCAL ? partner : index);
	pairing->count++;
	matching->members[side][index].pairs++;
	matching->members[!side][partner].pairs++;
}

/* In order, among the members that have no pair. */
static void join_one_to_one(struct matching *matching, int least_affinity)
{
	for (unsigned i = 0; i < matching->counts[LOCAL]; i++) {
		const struct member *local = &matching->members[LOCAL][i];

		for (unsigned j = 0; !local->pairs && j < matching->counts[REMOTE]; j++) {
			const struct member *remote = &matching->members[REMOTE][j];

			if (!remote->pairs && affinity(local, remote) >= least_affinity)
				join(matching, LOCAL, i, j);
		}
	}
}

/* The most alike; of those, the first with the fewest pairs. */
static unsigned best_partner(const struct matching *matching, enum side side,
			     const struct member *member)
{
	const struct member *others = matching->members[!side];
	unsigned best = 0;

	for (unsigned i = 1; i < matching->counts[!side]; i++) {
		int gain = affinity(member, &others[i]) - affinity(member, &others[best]);

		if (gain > 0 || (!gain && others[i].pairs < others[best].pairs))
			best = i;
	}
	return best;
}

/* Gives each member that has no pair its best partner, if that is good enough. */
static void join_the_rest(struct matching *matching, int least_affinity)
{
	for (enum side side = LOCAL; side <= REMOTE; side++) {
		for (unsigned i = 0; i < matching->counts[side]; i++) {
			const struct member *member = &matching->members[side][i];
			unsigned best = best_partner(matching, side, member);
			const struct member *partner = &matching->members[!side][best];

			if (!member->pairs && affinity(member, partner) >= least_affinity)
				join(matching, side, i, best);
		}
	}
}

void rw_pair_members(const struct rw_conn *conn, struct rw_pairing *pairing)
{
	struct matching matching = { .counts = { conn->members, conn->terms.remote_members },
				     .pairing = pairing };
	bool none_alike;

	for (unsigned i = 0; i < matching.counts[LOCAL]; i++) {
		const struct rw_port *port = conn->device->ports[i];

		matching.members[LOCAL][i] =
			(struct member){ .status = rw_local_status(port->index),
					 .plane = port->plane };
	}
	for (unsigned i = 0; i < matching.counts[REMOTE]; i++) {
		const struct rw_remote_port *port = &conn->peer->ports[conn->terms.remote_ports[i]];

		matching.members[REMOTE][i] =
			(struct member){ .status = &port->status, .plane = port->plane };
	}

	pairing->count = 0;
	for (int least = MOST_AFFINITY; least > 0; least--)
		join_one_to_one(&matching, least);
	none_alike = !pairing->count;
	join_the_rest(&matching, ANY_SUBNET);
	join_one_to_one(&matching, OTHER_PLANE);
	/* Subnets are a guess, and may be routed. Plane numbers are meant to keep traffic apart. */
	join_the_rest(&matching, none_alike ? OTHER_PLANE : 0);
}
