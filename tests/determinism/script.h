/* What the scripted runs share. All their times are simulated. */
#ifndef DETERMINISM_SCRIPT_H
#define DETERMINISM_SCRIPT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "determinism/job.h"
#include "determinism/observer.h"
#include "determinism/tcp.h"

#define GRACE (120 * RW_SEC)
#define RETRY_BUDGET (8 * (UINT64_C(4096) << 20))

/*
 * Three hosts with that many NICs, n0 and up, each with these options. Settings are the defaults,
 * and a control command takes 1 ms.
 */
void script_begin(uint64_t seed, int nics, const char *nic_options);

/* The same on InfiniBand, with a switch for each rail and no route between them. */
void script_begin_on_rails(uint64_t seed, int nics);

/* Endless 16 KiB messages from h0 to h1, two at a time, on that device. */
struct flow_plan steady_flow(int dev);

/* Runs in such steps until the first control message of that type has been sent. */
void script_await_message(unsigned type, uint64_t step);

/* Runs until every flow has finished another receive. */
void script_await_traffic(void);

/* Starts the job, and runs it until every flow has moved data. */
void script_warm_up(void);

/* Every flow must be delivered whole. */
void script_end(void);

/* The longest wait between two receives since the last call, the present one included. */
uint64_t take_stall(struct flow *flow);

/* Runs until that end has had its error, and returns how long that took. */
uint64_t time_to_error(const struct flow_end *end);

void assert_warned(const struct process *process, const char *text);

/* In a task of the end's process. Returns the handle. */
void *register_host_memory(const struct flow_end *end, void *data, size_t size);

/* Counts the warnings that hold this text, from now until the run ends. */
void watch_warnings(const char *text);
extern unsigned watched_warnings;

int stall_tests(void);
int choice_tests(void);
int load_tests(void);
int patience_tests(void);
int scale_tests(void);
int loss_tests(void);
int spare_tests(void);
int move_tests(void);
int obstacle_tests(void);
int staging_tests(void);
int chunk_tests(void);
int event_tests(void);

#endif
