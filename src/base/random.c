#include "base/random.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t x)
{
	x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
	return x ^ (x >> 31);
}

/* For sandboxes that refuse getrandom(): stretches the bytes that the kernel gave at exec. */
static uint64_t stretched_exec_entropy(void)
{
	static atomic_uint_fast64_t calls;
	const void *bytes = (const void *)getauxval(AT_RANDOM);
	uint64_t seed[2] = { 0 };

	if (bytes)
		memcpy(seed, bytes, sizeof(seed));
	return mix(mix(seed[0] + calls++) ^ mix(seed[1] + rw_now()) ^ (uint64_t)getpid());
}

uint64_t rw_random(void)
{
	uint64_t value;

	if (getrandom(&value, sizeof(value), GRND_NONBLOCK) == (ssize_t)sizeof(value))
		return value;
	return stretched_exec_entropy();
}
