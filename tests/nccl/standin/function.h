/*
 * Work names its collective, algorithm and protocol by one number, which changes between NCCL
 * builds. The library's own table of device functions says what it means. Thread-safe.
 */
#ifndef STANDIN_FUNCTION_H
#define STANDIN_FUNCTION_H

/* Both are in NCCL's order. */
enum collective {
	BROADCAST,
	REDUCE,
	ALL_GATHER,
	REDUCE_SCATTER,
	ALL_REDUCE,
	COLLECTIVES
};
enum protocol {
	PROTOCOL_LL,
	PROTOCOL_LL128,
	PROTOCOL_SIMPLE,
	PROTOCOLS
};

struct function {
	enum collective collective;
	enum protocol protocol;
};

/*
 * Any algorithm but the ring is fatal. Prints a line such as "allreduce runs in LL128" whenever the
 * answer is not the last one, so that a test can prove what NCCL chose.
 */
struct function function_of(unsigned id);

#endif
