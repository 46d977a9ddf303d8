/*
 * The work of a path's states from CREATING to SHARING_KEYS, at both ends. path.c says when each
 * runs. Those that return an event raise it; RW_EV_NONE: the state lasts.
 */
#ifndef RW_TRANSPORT_PATH_OPEN_H
#define RW_TRANSPORT_PATH_OPEN_H

#include "transport/path/message.h"

/* Fill in what a new path knows of its two ends. */
RW_LOOP_LOCKED void rw_open_aim(struct rw_path *path);
RW_LOOP_LOCKED void rw_open_take_request(struct rw_path *path, const struct rw_message *open);

/* On entering a state. */
RW_LOOP_LOCKED enum rw_path_event rw_open_check_port(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_open_announce(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_open_answer(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_open_probe(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_open_reserve_keys(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_open_send_use(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_open_send_keys(struct rw_path *path);

/* Again and again while it lasts. */
RW_LOOP_LOCKED enum rw_path_event rw_open_await_probe(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_open_await_keys(struct rw_path *path);

/* On a worker, with no lock. */
enum rw_path_event rw_open_create_qp(struct rw_path *path);
enum rw_path_event rw_open_connect_qp(struct rw_path *path);

/* On a transition. */
RW_LOOP_LOCKED void rw_open_take_opened(struct rw_path *path, const struct rw_message *opened);
RW_LOOP_LOCKED void rw_open_take_refusal(struct rw_path *path, const struct rw_message *refused);
RW_LOOP_LOCKED void rw_open_take_denial(struct rw_path *path, const struct rw_message *refused);
RW_LOOP_LOCKED void rw_open_fail_if_first(struct rw_path *path);
RW_LOOP_LOCKED void rw_open_send_drop(struct rw_path *path);
RW_LOOP_LOCKED void rw_open_refuse(struct rw_path *path);
RW_LOOP_LOCKED void rw_open_refuse_hard(struct rw_path *path);
RW_LOOP_LOCKED void rw_open_doubt_port(struct rw_path *path);

#endif
