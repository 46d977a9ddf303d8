/*
 * Control links between this process and forked peers, over real TCP.
 *
 * Every message is numbered, and its size and bytes follow from its number. A peer echoes what it
 * gets, so each end checks order, content and "exactly once".
 */
#ifndef TESTS_LINK_RIG_H
#define TESTS_LINK_RIG_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

#include <cmocka.h>

#include "base/clock.h"
#include "control/link.h"

#define RIG_PATIENCE (30 * RW_SEC)

/* What a peer does on a message, besides echoing it. */
enum rig_order {
	RIG_ECHO,
	RIG_BREAK,  /* breaks its connections */
	RIG_DIE,    /* is killed, with input unread */
	RIG_EXIT,   /* stops its links and exits */
	RIG_FORK,   /* leaves a child that lingers until the rig is torn down */
	RIG_SILENT, /* the answer; also a message that wants none */
};

struct rig_peer {
	pid_t pid;
	int pipe;
	struct rw_link_address address;
	struct rw_link *link;
	uint32_t sent;
	_Atomic uint32_t echoed;
	atomic_bool lost;
	uint32_t echoed_when_lost;
	struct rw_why why;
};

/* For cmocka. Tearing down checks that no message was wrong and no descriptor is left. */
int rig_set_up(void **state);
int rig_tear_down(void **state);

/* Before rig_start(). The child calls prepare, if given, before it starts its links. */
struct rig_peer *rig_spawn(void (*prepare)(void));
void rig_start(void);

void rig_open(struct rig_peer *peer);
struct rig_peer *rig_open_self(void);

/* Makes the peer open the link from its end. */
void rig_ask_to_dial(struct rig_peer *peer);

void rig_send(struct rig_peer *peer, enum rig_order order, unsigned count);

/* Sends one more message, and waits for every echo. */
void rig_converse(struct rig_peer *peer);

uint64_t rig_silent_since(const struct rig_peer *peer);
void rig_doubt(struct rig_peer *peer);

/* Leaves the reason in the peer's why. */
uint64_t rig_refused_since(struct rig_peer *peer);

/* Carries that many bytes at most to the peer, without TCP, and as many back. Each comes twice. */
void rig_relay(struct rig_peer *peer, size_t room);

/* Of this process. */
unsigned rig_break_connections(void);
unsigned rig_connections(void);
unsigned rig_descriptors(void);

unsigned rig_lines_with(const char *text);
void rig_assert_mentions(const char *text, const char *part);

/* Sleeps a little; fails the test once it has waited far too long. */
void rig_pause(uint64_t since, const char *condition);

#define rig_wait_for(condition)                        \
	for (uint64_t since = rw_now(); !(condition);) \
	rig_pause(since, #condition)

#endif
