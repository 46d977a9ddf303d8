/*
 * libnccl links the CUDA runtime statically, so preloading cannot interpose on it. At load, this
 * writes a jump over each of its cuda* functions, in this process's private copy of the code.
 */
#include "standin.h"
#include "symbols.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct __attribute__((packed)) jump {
	uint16_t movabs_rax;
	void *target;
	uint16_t jmp_rax;
};

/* A jump that first sets the target's first argument. */
struct __attribute__((packed)) jump_with_name {
	uint16_t movabs_rdi;
	const char *name;
	struct jump jump;
};

static int nccl_version;
static bool has_cuda12;

int standin_nccl_version(void)
{
	return nccl_version;
}

bool standin_nccl_has_cuda12(void)
{
	return has_cuda12;
}

static void missing(const char *name)
{
	standin_die("NCCL called %s, which has no stand-in", name);
}

static struct jump jump_to(void *target)
{
	return (struct jump){ .movabs_rax = 0xb848, .target = target, .jmp_rax = 0xe0ff };
}

/* Functions too short for the code are NCCL's own "not in this CUDA" stubs, and stay. */
static void overwrite(char *function, size_t room, const void *code, size_t size)
{
	char *page = function - (uintptr_t)function % (uintptr_t)getpagesize();
	size_t span = (size_t)(function - page) + size;

	if (room < size)
		return;
	if (mprotect(page, span, PROT_READ | PROT_WRITE))
		standin_die("cannot make libnccl's code writable: %m");
	memcpy(function, code, size);
	if (mprotect(page, span, PROT_READ | PROT_EXEC))
		standin_die("cannot make libnccl's code executable again: %m");
}

static void redirect(char *function, size_t room, const char *name, void *target)
{
	struct jump to_standin = jump_to(target);
	struct jump_with_name to_missing = { 0xbf48, name, jump_to(missing) };

	if (target)
		overwrite(function, room, &to_standin, sizeof(to_standin));
	else
		overwrite(function, room, &to_missing, sizeof(to_missing));
}

static void redirect_all(void)
{
	struct symbol symbol;
	Dl_info info;
	void *self;

	dladdr(missing, &info);
	self = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	for (int i = 0; symbol_at(i, &symbol); i++) {
		const char *name = symbol.name;

		if (!symbol.is_function || !symbol.address || strncmp(name, "cuda", 4) != 0 ||
		    !isupper((unsigned char)name[4]))
			continue;
		has_cuda12 |= strcmp(name, "cudaGraphInstantiateWithParams") == 0;
		redirect(symbol.address, symbol.size, name, dlsym(self, name));
	}
}

__attribute__((constructor)) static void take_over_libnccl(void)
{
	void *nccl = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
	int (*get_version)(int *version);

	if (!nccl)
		return; /* a launcher or a shell on the way to the program */
	symbols_open(nccl);
	redirect_all();
	get_version = dlsym(nccl, "ncclGetVersion");
	get_version(&nccl_version);
}
