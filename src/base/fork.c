#include "base/fork.h"

#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/compiler.h"

/* The linker defines these. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));
extern char survivors_start[] __asm__("__start_rw_survivors") __attribute__((visibility("hidden")));
extern char survivors_end[] __asm__("__stop_rw_survivors") __attribute__((visibility("hidden")));

typedef uint64_t __attribute__((may_alias)) word;

unsigned rw_forks RW_SURVIVES_FORK;

/* The library's variables, and a copy of them as they were loaded. */
static struct {
	uintptr_t start;
	uintptr_t end;
	char *pristine;
} image RW_SURVIVES_FORK;

/*
 * Writes only what differs, so pages that were never used stay unallocated. Not memcpy(), which a
 * sanitizer would stop between two variables.
 */
static __attribute__((no_sanitize("address", "thread"))) void copy(char *to, const char *from,
								   size_t size)
{
	volatile char *target = to;

	for (size_t at = 0; at < size;) {
		bool whole = (uintptr_t)(to + at) % sizeof(word) == 0 && size - at >= sizeof(word);

		if (whole && *(volatile word *)(to + at) == *(const word *)(from + at)) {
			at += sizeof(word);
			continue;
		}
		if (target[at] != from[at])
			target[at] = from[at];
		at++;
	}
}

static void restore(uintptr_t start, uintptr_t end)
{
	copy((char *)start, image.pristine + (start - image.start), end - start);
}

/* The child has one thread, and it is in none of our functions. */
static void start_afresh(void)
{
	rw_forks++;
	if (!image.pristine)
		return;
	restore(image.start, (uintptr_t)survivors_start);
	restore((uintptr_t)survivors_end, image.end);
}

/* The writable segment, but for its start, which the loader makes read-only. */
static void find_variables(const ElfW(Phdr) * segments)
{
	uintptr_t base = (uintptr_t)&own_header, variable = (uintptr_t)&image, read_only_end = 0;

	for (const ElfW(Phdr) *at = segments; at < segments + own_header.e_phnum; at++) {
		uintptr_t start = base + at->p_vaddr, end = start + at->p_memsz;

		if (at->p_type == PT_GNU_RELRO)
			read_only_end = end;
		if (at->p_type == PT_LOAD && start <= variable && variable < end) {
			image.start = start;
			image.end = end;
		}
	}
	image.start = RW_MAX(image.start, read_only_end) & ~(sizeof(word) - 1);
}

static RW_WATCHES_FORKS(RW_FORK_AFRESH) void watch_forks(void)
{
	const ElfW(Phdr) *segments = (const void *)((uintptr_t)&own_header + own_header.e_phoff);
	void *pristine;

	/* A program that links this code has variables of its own among ours. */
	if ((uintptr_t)segments == getauxval(AT_PHDR))
		return;
	pthread_atfork(NULL, NULL, start_afresh);
	find_variables(segments);
	if (!image.start || image.start >= image.end)
		return;
	pristine = mmap(NULL, image.end - image.start, PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pristine == MAP_FAILED)
		return;
	copy(pristine, (const char *)image.start, image.end - image.start);
	image.pristine = pristine;
}

bool rw_fork_was_clean(void)
{
	return !rw_forks || image.pristine;
}
