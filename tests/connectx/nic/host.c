#include "connectx/nic/host.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "connectx/nic/fabric.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct host host;

void die(const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "connectx: %s\n", text);
	abort();
}

static uint64_t number(const char *name, uint64_t least, uint64_t most, uint64_t usual)
{
	const char *text = getenv(name);
	uint64_t value;
	char *end;

	if (!text)
		return usual;
	value = strtoull(text, &end, 10);
	if (end == text || *end || value < least || value > most)
		die("%s=%s is not a number from %lu to %lu", name, text, least, most);
	return value;
}

/* The index of the variable's value among the words; 0 if it is not set. */
static unsigned choice(const char *name, const char *const *words)
{
	const char *text = getenv(name);

	for (unsigned i = 0; words[i]; i++) {
		if (!text || !strcmp(text, words[i]))
			return i;
	}
	die("%s=%s is none of the values that tests/connectx/run lists", name, text);
}

static void read_host(void)
{
	static const char *const links[] = { "roce", "ib", NULL };
	static const char *const gpus[] = { "none", "peermem", "dmabuf", NULL };

	host = (struct host){
		.first_nic = (unsigned)number("CONNECTX_HOST", 0, CONNECTX_HOSTS - 1, 0) *
			     CONNECTX_HOST_NICS,
		.nics = (unsigned)number("CONNECTX_NICS", 1, CONNECTX_HOST_NICS, 2),
		.functions = (unsigned)number("CONNECTX_FUNCTIONS", 1, CONNECTX_HOST_NICS, 1),
		.infiniband = choice("CONNECTX_LINK", links),
		.gpu = choice("CONNECTX_GPU", gpus),
		.uar_pages = (unsigned)number("CONNECTX_UAR_PAGES", 0, MAX_UARS, MAX_UARS),
		.copy_limit = number("CONNECTX_COPY_LIMIT", 0, UINT64_MAX, UINT64_MAX),
	};
}

const struct host *this_host(void)
{
	pthread_once(&once, read_host);
	return &host;
}

static void forget_host(void)
{
	once = PTHREAD_ONCE_INIT;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_host);
}

/* The IPv4 addresses are loopback's, so that nothing that dials one can leave the machine. */
void nic_gid(unsigned nic, unsigned index, uint8_t gid[GID_BYTES])
{
	static const uint8_t link_local[GID_BYTES] = { 0xfe, 0x80 };
	static const uint8_t ipv4[GID_BYTES] = { [10] = 0xff, 0xff, 127 };

	memcpy(gid, index < 2 ? link_local : ipv4, GID_BYTES);
	gid[GID_BYTES - 1] = nic_address(nic);
}
