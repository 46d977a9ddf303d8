/* The plugin's memory: counted by process, filled with junk, and refused on demand. */
#include <errno.h>
#include <malloc.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "determinism/image.h"
#include "determinism/process.h"

#define JUNK 0xa5

static int compare_addresses(const void *a, const void *b)
{
	return (a > b) - (a < b);
}

static bool refused(void)
{
	struct process *process = task_process();
	bool its_turn = process->allocations_until_failure && !--process->allocations_until_failure;

	if (!its_turn && !process->allocations_refused)
		return false;
	process_refuse("an allocation", ENOMEM);
	return true;
}

static void *fake_aligned_alloc(size_t alignment, size_t size)
{
	void *block;

	if (refused())
		return NULL;
	if (posix_memalign(&block, alignment, size) ||
	    !tsearch(block, &task_process()->blocks, compare_addresses))
		world_fail("the test is out of memory");
	return memset(block, JUNK, malloc_usable_size(block));
}

static int fake_posix_memalign(void **block, size_t alignment, size_t size)
{
	*block = fake_aligned_alloc(alignment, size);
	return *block ? 0 : ENOMEM;
}

static void *fake_malloc(size_t size)
{
	return fake_aligned_alloc(_Alignof(max_align_t), size);
}

static void *fake_calloc(size_t count, size_t size)
{
	void *block = fake_malloc(count * size);

	return block ? memset(block, 0, count * size) : NULL;
}

static void fake_free(void *block)
{
	if (!block)
		return;
	if (!tdelete(block, &task_process()->blocks, compare_addresses))
		world_fail("a block was freed twice, or came from a call that has no fake");
	memset(block, JUNK, malloc_usable_size(block));
	__asm__ volatile("" : : "r"(block) : "memory"); /* or the junk is optimised away */
	free(block);
}

static void *fake_realloc(void *old, size_t size)
{
	void *block = fake_malloc(size);

	if (block && old) {
		memcpy(block, old, RW_MIN(size, malloc_usable_size(old)));
		fake_free(old);
	}
	return block;
}

static void *fake_reallocarray(void *old, size_t count, size_t size)
{
	return fake_realloc(old, count * size);
}

static char *fake_strndup(const char *text, size_t most)
{
	size_t length = strnlen(text, most);
	char *copy = fake_calloc(length + 1, 1);

	return copy ? memcpy(copy, text, length) : NULL;
}

static char *fake_strdup(const char *text)
{
	return fake_strndup(text, strlen(text));
}

/* From the heap, which spares every seed its page faults. */
static void *fake_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	void *block;

	if (!(flags & MAP_ANONYMOUS))
		world_fail("the plugin maps a file");
	block = fake_aligned_alloc(4096, size);
	return block ? memset(block, 0, size) : MAP_FAILED;
}

static int fake_munmap(void *block, size_t size)
{
	fake_free(block);
	return 0;
}

const struct fake memory_fakes[] = {
	FAKE(aligned_alloc), FAKE(posix_memalign), FAKE(malloc), FAKE(calloc),
	FAKE(realloc),       FAKE(reallocarray),   FAKE(free),   FAKE(strdup),
	FAKE(strndup),       FAKE(mmap),           FAKE(munmap), { NULL },
};
