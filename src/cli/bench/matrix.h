/* The bandwidth between every two ports, and what stands out in it. */
#ifndef RW_BENCH_MATRIX_H
#define RW_BENCH_MATRIX_H

#include <stdbool.h>
#include <stddef.h>

#define RW_MAX_MATRIX_PORTS 2048
#define RW_NOT_TESTED (-1.0F)
#define RW_UNREACHABLE 0.0F
#define RW_NO_PORT (-1)

/* A port is slow below this share of the typical rate; a pair of good ports below the second. */
#define RW_SLOW_PORT 0.7F
#define RW_SLOW_PAIR 0.6F

struct rw_matrix_port {
	char host[80];
	char name[80];
	int host_index; /* from 0 without gaps; the ports of a host are adjacent */
	int index;      /* on its host */
	int speed;      /* Mbit/s, as it reports */
	int corrupt;    /* data arrived wrong at it */

	/* What the plugin said when a transfer from this port first failed. */
	int failed_peer; /* RW_NO_PORT if none did */
	char reason[1024];
};

struct rw_matrix {
	struct rw_matrix_port *ports;
	int count;
	float *rates; /* Gbit/s, a row for each sender */
	float typical;
};

static inline float *rw_matrix_rate(const struct rw_matrix *matrix, int from, int to)
{
	return &matrix->rates[(size_t)from * (size_t)matrix->count + (size_t)to];
}

struct rw_outlier {
	const char *kind; /* a fixed word, for programs */
	bool problem;     /* or only worth knowing */
	const char *host; /* NULL if it is about the whole fabric */
	const char *port; /* NULL if it is about a whole host */
	int peer;         /* the other port of a pair, or RW_NO_PORT */
	char text[1536];
};

/* Sets `typical` to the median rate of the pairs that connect; 0 if none does. 0 or -ENOMEM. */
int rw_matrix_set_typical(struct rw_matrix *matrix);

/* A flag for each port, which the caller frees. NULL without memory. */
bool *rw_matrix_find_slow_ports(const struct rw_matrix *matrix);

/* Whether the pair is slow though neither of its ports is. */
bool rw_matrix_pair_is_slow(const struct rw_matrix *matrix, const bool *slow_ports, int from,
			    int to);

/*
 * Explains the matrix with the fewest causes: ports first, then the pairs that those leave over.
 * Calls `found` for each. 0 or -ENOMEM.
 */
int rw_matrix_find_outliers(const struct rw_matrix *matrix,
			    void (*found)(const struct rw_outlier *outlier, void *argument),
			    void *argument);

#endif
