/* NCCL's operations on floats, with known input, and every element of the output checked. */
#ifndef RANKS_OPERATIONS_H
#define RANKS_OPERATIONS_H

#include "rank.h"

/* The input and the output are each one part of `count` floats, or one part for each rank. */
struct buffers {
	enum operation operation;
	int root; /* of a put, the rank that it comes from */
	size_t count;
	size_t input_parts;
	size_t output_parts;
	float *host;
	float *input;
	float *output;
};

/* By the name of its step. */
bool find_operation(const char *name, enum operation *operation);

struct buffers make_buffers(struct rank *rank, enum operation operation, size_t count);
void free_buffers(struct rank *rank, struct buffers *b);

/* Only puts it in the stream. */
void start_operation(struct rank *rank, struct buffers *b);

/* The same for a put, to the next rank. Its buffers lie in the rank's one window. */
void place_in_window(struct rank *rank, struct buffers *b);
void start_put(struct rank *rank, struct buffers *b);

void run_checked(struct rank *rank, enum operation operation, size_t count);

#endif
