/*
 * A private copy of the plugin's file, loaded with some of its libc imports bound to fakes. Its
 * code is unchanged, and nothing else in the test sees the fakes.
 */
#ifndef DETERMINISM_IMAGE_H
#define DETERMINISM_IMAGE_H

#include <stdbool.h>
#include <stddef.h>

/* Tables of these end with a NULL name. */
struct fake {
	const char *name;
	void *function;
};

#define FAKE(name)                 \
	{                          \
#name, fake_##name \
	}

extern const struct fake machine_fakes[], thread_fakes[], memory_fakes[], system_fakes[],
	file_fakes[], tcp_fakes[], verbs_fakes[], folder_fakes[], record_fakes[];

struct image {
	void *library;
	char *data;
	char *pristine;
	size_t size;
};

/* Without its symbols, a copy takes a fraction of the memory. */
void image_load(struct image *image, const char *path, bool with_symbols);

/* Its ncclNetPlugin of that version. */
const void *image_table(const struct image *image, int abi);

/* Puts its variables back as they were when it was loaded. */
void image_reset(const struct image *image);

#endif
