#include "transport/recovery/grace.h"

#include "base/clock.h"
#include "base/settings.h"
#include "transport/path/ending.h"
#include "transport/recovery/health.h"
#include "transport/recovery/planner.h"
#include "transport/recovery/report.h"

/* The watchdog reads the clock ten times a second, so a longer gap means a stop. */
#define LONGEST_GAP (2 * RW_SEC)

/* Of a service thread that runs. */
#define SLOWEST_ANSWER RW_SEC

/* The link says better why it never connected, so it is given the time to. */
#define LINK_ALLOWANCE (2 * RW_SEC)

uint64_t rw_grace(void)
{
	return (uint64_t)rw_settings.grace_seconds * RW_SEC;
}

static struct {
	uint64_t began, ended;
} last_stop;

uint64_t rw_running_time(void)
{
	static uint64_t last, total = 1;
	uint64_t now = rw_now(), ran = RW_MIN(now - last, RW_MIN(LONGEST_GAP, rw_grace() / 4));

	if (last + ran < now) {
		last_stop.began = last + ran;
		last_stop.ended = now;
	}
	total += ran;
	last = now;
	return total;
}

/* The link may learn only after a stop that it fell silent during it. */
static uint64_t time_run_since(uint64_t since)
{
	return rw_now() - since - (RW_MAX(last_stop.ended, since) - RW_MAX(last_stop.began, since));
}

bool rw_needs_link(const struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		if (path->state > RW_PATH_LIVE || path->failed || path->stalled ||
		    (path->suspect && path->asked))
			return true;
	return !conn->established;
}

/* Its workers may be held up for much longer, by ports that they cannot reach. That is no pause. */
static bool peer_is_paused(const struct rw_conn *conn)
{
	return rw_link_peer_paused(conn->peer->link, RW_MIN(rw_grace() / 8, SLOWEST_ANSWER));
}

/*
 * Only delivered data shows that an outage is over. With none to deliver, a path must last longer
 * than the receiver takes to find that its offers are lost.
 */
static void account_for_paths(struct rw_conn *conn, const struct rw_signs *signs, uint64_t elapsed)
{
	struct rw_sender *sender = &conn->sender;
	const struct rw_path *active = rw_active_path(conn);

	bool lasted =
		active && rw_now() > active->waiting_since + 2 * rw_stall_timeout(active) + RW_SEC;
	bool stuck = active ? sender->stuck_for && (signs->awaited || !lasted) : conn->remote_id;

	if (signs->delivering || (lasted && !signs->has_work))
		sender->stuck_for = 0;
	else if (stuck && !peer_is_paused(conn))
		sender->stuck_for += elapsed;
}

void rw_grace_note_deliveries(struct rw_conn *conn)
{
	rw_conn_lock(conn);
	rw_for_each_path(path, conn)
		if (path->completed != path->completed_seen)
			conn->sender.stuck_for = 0;
	rw_conn_unlock(conn);
}

bool rw_grace_allows_retry(struct rw_conn *conn)
{
	struct rw_sender *sender = &conn->sender;

	rw_grace_note_deliveries(conn);
	sender->stuck_for += !sender->stuck_for;
	if (sender->stuck_for <= rw_grace())
		return true;
	rw_fail_without_path(conn, sender->stuck_for);
	return false;
}

static void check_silence(struct rw_conn *conn)
{
	uint64_t since = rw_link_silent_since(conn->peer->link);
	uint64_t waited = since ? RW_MIN(time_run_since(since), conn->quiet_for) : 0;

	if (waited <= rw_grace() + (conn->remote_id ? 0 : LINK_ALLOWANCE))
		return;
	rw_conn_fail(conn, NCCL_REMOTE_ERROR,
		     "the peer has been silent %s for %.1f s. Check that its host is up, and the "
		     "network of NCCL_SOCKET_IFNAME; NCCL_RAILWEAVE_GRACE_SECONDS sets how long to "
		     "wait.",
		     conn->established && rw_needs_link(conn)
			     ? "on the control link and on a failed path"
			     : "on every network",
		     rw_seconds(waited));
}

void rw_grace_account(struct rw_conn *conn, const struct rw_signs *signs)
{
	uint64_t now = rw_running_time();
	uint64_t elapsed = conn->visited_at ? now - conn->visited_at : 0;

	conn->visited_at = signs->in_use ? now : 0;
	conn->quiet_for = signs->progress ? 0 : conn->quiet_for + elapsed;
	if (conn->is_sender)
		account_for_paths(conn, signs, elapsed);
	if (signs->in_use && !conn->ending)
		check_silence(conn);
}
