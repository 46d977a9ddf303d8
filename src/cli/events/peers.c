#include "cli/events/peers.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/compiler.h"

/* Each round leans on the last. Many would blame every second port of a ring that is all bad. */
#define ROUNDS 3

/* To the mean of a port's links, not the worst: one heavy link must not hide many light ones. */
#define STRAY_RATIO 4

/* A port, from one of its open faults until a gap. The links here join spells, not ports. */
struct spell {
	uint32_t links, faults;
	uint32_t hosts;       /* at the far ends of its links, but for strays */
	uint32_t own_hosts;   /* the same, without the links to stronger ports */
	uint32_t weakest_far; /* the fewest hosts of a far end that is no suspect */
	unsigned round;       /* after which its links were closed; 0 while they are open */
};

struct latest_spell {
	double until;
	uint32_t number;
};

struct fault_spells {
	uint32_t port, other;
};

struct sighting {
	struct rw_link_end end;
	uint32_t fault;
};

struct link {
	struct rw_link_end end;
	uint32_t faults, suspect_faults; /* the latter while the far end was a suspect */
};

struct trial {
	const struct rw_case *open;
	const struct rw_evidence *evidence;
	struct fault_spells *spells_of;
	struct spell *spells;
	struct link *links; /* each from both ends */
	size_t spell_count, link_count;
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_ports(const void *left, const void *right)
{
	const struct rw_link_end *a = left, *b = right;

	if (a->port != b->port)
		return ORDER(a->port, b->port);
	return a->far_host != b->far_host ? ORDER(a->far_host, b->far_host) : ORDER(a->far, b->far);
}

static int by_ports_and_fault(const void *left, const void *right)
{
	const struct sighting *a = left, *b = right;
	const int order = by_ports(&a->end, &b->end);

	return order ? order : ORDER(a->fault, b->fault);
}

size_t rw_link_ends_sort(struct rw_link_end *ends, size_t count)
{
	size_t kept = 0;

	qsort(ends, count, sizeof(*ends), by_ports);
	for (size_t i = 0; i < count; i++) {
		if (!kept || by_ports(&ends[kept - 1], &ends[i]))
			ends[kept++] = ends[i];
	}
	return kept;
}

static uint32_t spell_of(struct trial *trial, struct latest_spell *latest,
			 const struct rw_fault *fault)
{
	if (fault->start >= latest->until)
		latest->number = (uint32_t)trial->spell_count++;
	latest->until = RW_MAX(latest->until, fault->time + trial->evidence->gap);
	return latest->number;
}

static int find_spells(struct trial *trial)
{
	const struct rw_faults *faults = trial->open->faults;
	struct latest_spell *latest = calloc(faults->port_count, sizeof(*latest));

	if (!latest)
		return -ENOMEM;
	for (size_t i = 0; i < faults->count; i++) {
		const struct rw_fault *fault = &faults->list[i];

		if (trial->open->charges[i])
			continue;
		trial->spells_of[i].port = spell_of(trial, &latest[fault->port], fault);
		trial->spells_of[i].other = spell_of(trial, &latest[fault->other], fault);
	}
	free(latest);
	return 0;
}

static bool is_evidence(const struct trial *trial, size_t fault)
{
	const enum rw_fault_kind kind = trial->evidence->kind;

	return !trial->open->charges[fault] &&
	       (kind == RW_FAULT_KINDS || kind == trial->open->faults->list[fault].kind);
}

/* Returns the first sighting of the next link. */
static const struct sighting *add_link(struct trial *trial, const struct sighting *seen,
				       const struct sighting *last)
{
	struct link link = { .end = seen->end };
	double last_start = -INFINITY;

	for (; seen < last && !by_ports(&seen->end, &link.end); seen++) {
		const bool far_is_port = trial->spells_of[seen->fault].port == link.end.far;

		if (!rw_fault_is_new(&last_start, trial->open->faults->list[seen->fault].start))
			continue;
		link.faults++;
		if (trial->open->suspects[seen->fault] & rw_ends(far_is_port, !far_is_port))
			link.suspect_faults++;
	}
	if (link.faults >= trial->evidence->least_faults)
		trial->links[trial->link_count++] = link;
	return seen;
}

static int find_links(struct trial *trial, size_t end_count)
{
	const struct rw_faults *faults = trial->open->faults;
	struct sighting *sightings = calloc(end_count, sizeof(*sightings)), *last = sightings;

	if (!sightings)
		return -ENOMEM;
	for (uint32_t i = 0; i < faults->count; i++) {
		const struct rw_fault *fault = &faults->list[i];
		const struct fault_spells at = trial->spells_of[i];

		if (!is_evidence(trial, i))
			continue;
		*last++ = (struct sighting){
			{ at.port, faults->ports[fault->other].host_number, at.other }, i
		};
		*last++ = (struct sighting){
			{ at.other, faults->ports[fault->port].host_number, at.port }, i
		};
	}
	qsort(sightings, end_count, sizeof(*sightings), by_ports_and_fault);
	for (const struct sighting *seen = sightings; seen < last;)
		seen = add_link(trial, seen, last);
	free(sightings);
	return 0;
}

static bool is_stray(const struct link *link, const struct spell *spell)
{
	return (uint64_t)link->faults * STRAY_RATIO * spell->links < spell->faults;
}

static void count_hosts(struct trial *trial)
{
	const struct link *const last = trial->links + trial->link_count;
	const struct rw_link_end *before = NULL;

	for (const struct link *link = trial->links; link < last; link++) {
		struct spell *spell = &trial->spells[link->end.port];

		spell->links++;
		spell->faults += link->faults;
	}
	for (const struct link *link = trial->links; link < last; link++) {
		struct spell *spell = &trial->spells[link->end.port];

		if (is_stray(link, spell))
			continue;
		spell->hosts += rw_link_end_adds_host(&link->end, before);
		before = &link->end;
	}
}

static void compare_with_far_ends(struct trial *trial)
{
	const struct link *const last = trial->links + trial->link_count;
	const struct rw_link_end *before = NULL;

	for (const struct link *link = trial->links; link < last; link++) {
		struct spell *spell = &trial->spells[link->end.port];
		const struct spell *far = &trial->spells[link->end.far];

		/* A far end that has not counted this link looks weaker than it is. */
		if (is_stray(link, spell) || is_stray(link, far) || far->hosts / 2 >= spell->hosts)
			continue;
		spell->own_hosts += rw_link_end_adds_host(&link->end, before);
		before = &link->end;
		if (2 * link->suspect_faults < link->faults)
			spell->weakest_far = RW_MIN(spell->weakest_far, far->hosts);
	}
}

static void judge(struct trial *trial, unsigned round)
{
	struct spell *const spells = trial->spells;
	size_t kept = 0;

	for (size_t i = 0; i < trial->spell_count; i++)
		spells[i] = (struct spell){ .weakest_far = UINT32_MAX, .round = spells[i].round };
	count_hosts(trial);
	compare_with_far_ends(trial);
	for (size_t i = 0; i < trial->spell_count; i++) {
		if (spells[i].own_hosts / 2 >= spells[i].weakest_far)
			spells[i].round = round;
	}
	for (size_t i = 0; i < trial->link_count; i++) {
		const struct link *link = &trial->links[i];

		if (!spells[link->end.port].round && !spells[link->end.far].round)
			trial->links[kept++] = *link;
	}
	trial->link_count = kept;
}

static bool closed_the_link(const struct spell *spell, const struct spell *far)
{
	return spell->round && (!far->round || spell->round <= far->round);
}

static void charge_the_named(const struct trial *trial)
{
	const struct rw_case *open = trial->open;

	for (size_t i = 0; i < open->faults->count; i++) {
		const struct spell *port = &trial->spells[trial->spells_of[i].port];
		const struct spell *other = &trial->spells[trial->spells_of[i].other];

		if (open->charges[i])
			continue;
		open->charges[i] =
			rw_ends(closed_the_link(port, other), closed_the_link(other, port));
		open->named[open->faults->list[i].port] |= port->round != 0;
		open->named[open->faults->list[i].other] |= other->round != 0;
	}
}

int rw_judge_by_peers(const struct rw_case *open, const struct rw_evidence *evidence)
{
	struct trial trial = { .open = open, .evidence = evidence };
	size_t open_ends = 0, end_count = 0;
	int err = -ENOMEM;

	for (size_t i = 0; i < open->faults->count; i++) {
		open_ends += open->charges[i] ? 0 : 2;
		end_count += is_evidence(&trial, i) ? 2 : 0;
	}
	if (!end_count || !open_ends)
		return 0;
	trial.spells_of = calloc(open->faults->count, sizeof(*trial.spells_of));
	trial.spells = calloc(open_ends, sizeof(*trial.spells));
	trial.links = calloc(end_count, sizeof(*trial.links));
	if (trial.spells_of && trial.spells && trial.links && !find_spells(&trial) &&
	    !find_links(&trial, end_count)) {
		for (unsigned round = 1; round <= ROUNDS; round++)
			judge(&trial, round);
		charge_the_named(&trial);
		err = 0;
	}
	free(trial.links);
	free(trial.spells);
	free(trial.spells_of);
	return err;
}
