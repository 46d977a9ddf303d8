/* Finds symbols that a loaded library does not export. */
#ifndef RW_CLI_ELF_SYMBOL_H
#define RW_CLI_ELF_SYMBOL_H

/*
 * The address of a data object in the full symbol table of a library from dlopen. Returns 0,
 * -ENOENT if there is none (the file may be stripped), or another negative errno.
 */
int rw_elf_find_object(void *library, const char *name, const void **address);

/* The file that a library from dlopen came from; valid while it is loaded. */
const char *rw_elf_path(void *library);

#endif
