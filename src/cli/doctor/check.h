/*
 * One part of doctor's report.
 *
 * Each check runs in a process of its own: a driver that hangs or crashes then costs one finding
 * and not the report. So a check may change its environment, and need not release what it opens.
 */
#ifndef RW_CLI_DOCTOR_CHECK_H
#define RW_CLI_DOCTOR_CHECK_H

#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"
#include "base/log.h"
#include "cli/json.h"

enum rw_severity {
	RW_SEVERITY_NOTE,    /* worth knowing; nothing is wrong */
	RW_SEVERITY_WARNING, /* a job will run, but perhaps not as was meant */
	RW_SEVERITY_PROBLEM, /* a job will fail, or will not use Railweave */
	RW_SEVERITIES,
};

extern const char *const rw_severity_names[RW_SEVERITIES];

struct rw_doctor_options {
	const char *nccl; /* NULL: look for it */
	uint64_t timeout;
	bool loopback;
	bool busy_gpus; /* may be used too */
};

struct rw_check {
	const struct rw_doctor_options *options;
	const json_t *earlier; /* the facts of the checks before it, by their names */
	json_t *facts;         /* an object, for programs */
	json_t *lines;         /* the same, for people */
	json_t *findings;
	const void *subject; /* of a check that runs once for each of several things */
	int pipe;
};

/* Takes the value. */
void rw_check_fact(struct rw_check *check, const char *name, json_t *value);

/* A fact of an earlier check; NULL if there is none. */
json_t *rw_check_recall(const struct rw_check *check, const char *earlier, const char *name);

void rw_check_line(struct rw_check *check, const char *format, ...) RW_PRINTF(2, 3);

/* The id is for programs, and stays. Text and fix are whole sentences. */
void rw_check_find(struct rw_check *check, enum rw_severity severity, const char *id,
		   const char *fix, const char *format, ...) RW_PRINTF(5, 6);

/*
 * A finding that several things may share: "mlx5_0:1, mlx5_1:1: " and the text. It joins an
 * earlier one of this check that has the same words.
 */
void rw_check_find_for(struct rw_check *check, const char *subject, enum rw_severity severity,
		       const char *id, const char *fix, const char *format, ...) RW_PRINTF(6, 7);

/* Of a port's finding. If the port is taken for storage, gives a note's and rewrites the fix. */
enum rw_severity rw_severity_for_port(bool storage, enum rw_severity severity, struct rw_why *fix);

void rw_check_skip(struct rw_check *check, const char *reason);

/* Shows progress, and gives the check its whole time again. */
void rw_check_step(struct rw_check *check, const char *what);

/* Makes the facts, lines and findings, which belong to the caller. */
void rw_check_begin(struct rw_check *check);

/* Runs it in a child, and adds what that found. */
void rw_check_run(struct rw_check *check, const char *title, void (*run)(struct rw_check *check));

/* In the order in which they run. */
void rw_check_nccl(struct rw_check *check);
void rw_check_settings(struct rw_check *check);
void rw_check_limits(struct rw_check *check);
void rw_check_gpus(struct rw_check *check);
void rw_check_cuda(struct rw_check *check);
void rw_check_ports(struct rw_check *check);
void rw_check_network(struct rw_check *check);
void rw_check_nic_counters(struct rw_check *check);
void rw_check_loopback(struct rw_check *check);
void rw_check_failover(struct rw_check *check); /* starts a child for each GPU itself */
void rw_check_plugin(struct rw_check *check);
void rw_check_sharp(struct rw_check *check);

/* Part of the settings' check. */
void rw_check_interface(struct rw_check *check);

/* 23007 for NCCL 2.30.7. A recent release stands in where no NCCL was found. */
int rw_check_nccl_release(const struct rw_check *check);

/* NVML's GPUs, or else CUDA's: a new array of objects with gpu, pci and cuda_device. */
json_t *rw_check_known_gpus(const struct rw_check *check);

/* A context would take memory from the job that runs on it. */
bool rw_check_must_spare_gpu(const struct rw_check *check, int cuda_device);

/* Turns the settings' notes from this index on into findings. Returns the next index. */
unsigned rw_check_setting_notes(struct rw_check *check, unsigned first);

#endif
