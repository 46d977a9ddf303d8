/*
 * libnccl links the CUDA runtime statically, so preloading cannot interpose on it. At load, this
 * writes a jump over each of its cuda* functions, in this process's private copy of the code.
 */
#include "standin.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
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

static void redirect_all(Elf *elf, Elf_Scn *symbols, size_t names, char *base)
{
	Elf_Data *data = elf_getdata(symbols, NULL);
	GElf_Sym symbol;
	Dl_info info;
	void *self;

	dladdr(missing, &info);
	self = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf, names, symbol.st_name);

		if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
		    strncmp(name, "cuda", 4) != 0 || !isupper((unsigned char)name[4]))
			continue;
		has_cuda12 |= strcmp(name, "cudaGraphInstantiateWithParams") == 0;
		redirect(base + symbol.st_value, symbol.st_size, name, dlsym(self, name));
	}
}

static void patch_library(const struct link_map *library)
{
	static Elf *elf; /* stays open, as missing() is given names inside it */
	int fd = open(library->l_name, O_RDONLY | O_CLOEXEC);
	GElf_Shdr header;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	if (!elf)
		standin_die("cannot read %s: %s", library->l_name, elf_errmsg(-1));
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB) {
			redirect_all(elf, section, header.sh_link, (char *)library->l_addr);
			close(fd);
			return;
		}
	}
	standin_die("%s is stripped; use a build as NVIDIA ships it", library->l_name);
}

__attribute__((constructor)) static void take_over_libnccl(void)
{
	void *nccl = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
	int (*get_version)(int *version);
	struct link_map *library;

	if (!nccl || dlinfo(nccl, RTLD_DI_LINKMAP, &library))
		return; /* a launcher or a shell on the way to the program */
	patch_library(library);
	get_version = dlsym(nccl, "ncclGetVersion");
	get_version(&nccl_version);
}
