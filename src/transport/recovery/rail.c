#include "transport/recovery/rail.h"

#include <string.h>

#include "transport/recovery/timing.h"

static struct rail {
	bool works; /* it has, for some peer */
	uint64_t failed_at;
	uint64_t advanced_at;
	const struct rw_path *scout;
} rails[RW_RAILS] RW_LOOP_GUARDED;

static RW_LOOP_LOCKED struct rail *rail_of(const struct rw_path *path)
{
	return &rails[rw_rail_index(path->spec.port->index, path->spec.remote_port)];
}

void rw_rails_start(void)
{
	memset(rails, 0, sizeof(rails));
}

bool rw_rail_fails(unsigned local, unsigned remote)
{
	const struct rail *rail = &rails[rw_rail_index(local, remote)];

	return !rail->works && rail->failed_at && rw_now() < rail->failed_at + RW_RAIL_MEMORY;
}

const struct rw_path *rw_rail_scout(unsigned local, unsigned remote)
{
	const struct rw_path *scout = rails[rw_rail_index(local, remote)].scout;

	return scout && rw_now() < scout->ends.opened_at + RW_SCOUT_TIME ? scout : NULL;
}

uint64_t rw_rail_advanced_at(unsigned local, unsigned remote)
{
	return rails[rw_rail_index(local, remote)].advanced_at;
}

void rw_rail_path_opened(const struct rw_path *path)
{
	unsigned local = path->spec.port->index, remote = path->spec.remote_port;

	if (!rail_of(path)->works && !rw_rail_fails(local, remote) && !rw_rail_scout(local, remote))
		rail_of(path)->scout = path;
}

bool rw_rail_path_advanced(const struct rw_path *path, bool proved)
{
	struct rail *rail = rail_of(path);
	bool news = proved ? rail->scout != NULL
			   : rail->scout == path && rw_path_in(path, RW_PATH_PROBING);

	rail->advanced_at = rw_now();
	if (proved) {
		rail->works = true;
		rail->scout = NULL;
	}
	return news;
}

bool rw_rail_path_dropped(const struct rw_path *path, bool failed)
{
	struct rail *rail = rail_of(path);

	if (failed)
		rail->failed_at = rw_now();
	if (rail->scout != path)
		return false;
	rail->scout = NULL;
	return true;
}
