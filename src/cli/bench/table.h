/* The results of a sweep: tables after those of nccl-tests, or their JSON. Only rank 0 writes. */
#ifndef RW_BENCH_TABLE_H
#define RW_BENCH_TABLE_H

#include "cli/bench/workload.h"

#define RW_MAX_TRANSPORTS 2

struct rw_bench_table {
	const struct rw_bench *bench;
	const struct rw_workload *workload;
	const struct rw_bench_transport *transports;
	int columns;  /* one set for each transport */
	json_t *rows; /* belongs to the report */
	size_t row_count;
	double bandwidth_sum[RW_MAX_TRANSPORTS];
	uint64_t flushes[RW_MAX_TRANSPORTS];
};

/* The title, and what is being measured. */
void rw_bench_table_name_transports(const struct rw_bench *bench,
				    const struct rw_bench_transport *transports, int count);

/* The same, and each rank's host and device. All ranks call it together. */
int rw_bench_table_introduce(struct rw_bench *bench, const struct rw_bench_transport *transports,
			     int count);

/* With GPU memory, whether any rank flushes as NCCL would, and why. All ranks call it together. */
int rw_bench_table_tell_flush(struct rw_bench *bench, const struct rw_bench_transport *transports,
			      int count);

void rw_bench_table_begin(struct rw_bench_table *table);
void rw_bench_table_add_row(struct rw_bench_table *table, size_t size,
			    const struct rw_sample *samples);
void rw_bench_table_end(const struct rw_bench_table *table);

/* The last line. */
void rw_bench_table_conclude(const struct rw_bench *bench, uint64_t wrong);

#endif
