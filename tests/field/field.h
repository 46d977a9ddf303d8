/*
 * Faults that operators meet, each played through the built plugin on a simulated fabric.
 *
 * A case runs as a scene. What its ends saw is kept for the test to look at afterwards.
 */
#ifndef TEST_FIELD_H
#define TEST_FIELD_H

#include "support/harness.h"

#define FIELD_MAX_DEVICES 72

/* Two like hosts, h0 and h1. Follow it with their nic lines. */
#define TWO_HOSTS "fabric 1\nhost h count=2\n"

struct field_case {
	const char *fabric;
	const char *env;
	const char *end_env[2];
	int abi;
	int device;              /* the same at both ends */
	const char *device_name; /* instead: the first whose name starts so */
	int fuse;                /* use a device made of this many, from that one on */
	enum memory memory;
	int traffic_class; /* the communicator's; 0: none */
};

struct field_device {
	char name[96];
	char pci[24];                /* the last part of its path; empty if it has none */
	struct nccl_props_v12 props; /* without its strings */
};

/* Only the first host lists its devices. */
void field_list(const struct field_case *field);

/* The same, but init must fail or offer nothing. */
void field_list_fails(const struct field_case *field);

/* Checked messages of up to 1 MiB go each way between the first two hosts. */
void field_works(const struct field_case *field);

/* The sender gets an error, at the latest with its first message. */
void field_fails(const struct field_case *field);

/* The first host's devices, as "mlx5_0 mlx5_1". */
const char *field_names(void);
const struct field_device *field_device(int index);

/* For a scene of one's own: records the devices for the two calls above. */
void field_note_devices(struct end *end);

/* After field_works: a queue pair that carried the payload sent from a port such as "h0:mlx5_0". */
const struct rw_sim_qp_info *field_sender(const char *port);
const struct rw_sim_qp_info *field_receiver(const char *port);

/* Likewise, a registration of GPU memory. */
const struct rw_sim_mr_info *field_gpu_registration(void);

/* Likewise, the whole fabric's counters. */
const struct rw_sim_counters *field_counters(void);

/* From now on this process can dlopen only this file, as in an image that holds no other. */
void field_hide_libraries(const char *but);
int field_libraries_refused(void);

/* In an end: writes a file of its simulated host, such as "sys/x/y". NULL removes it. */
void field_host_file(const struct end *end, const char *path, const char *text);

/* The result lasts for the next few calls. */
RW_PRINTF(1, 2) const char *field_text(const char *format, ...);

int field_address_tests(void);
int field_device_tests(void);
int field_doubt_tests(void);
int field_limit_tests(void);
int field_loss_tests(void);
int field_plane_tests(void);
int field_provider_tests(void);
int field_reason_tests(void);
int field_remedy_tests(void);
int field_restart_tests(void);
int field_setting_tests(void);
int field_unreached_tests(void);

#endif
