/* The plugin's descriptors: eventfds, epoll sets and sockets in memory. Others stay real. */
#ifndef DETERMINISM_FILES_H
#define DETERMINISM_FILES_H

#include "determinism/world.h"

struct file {
	uint32_t (*ready)(struct file *file); /* epoll events */
	void (*close)(struct file *file);     /* may be NULL */
	struct process *process;
	struct watch *watch; /* its place in an epoll set */
};

/* True, with errno set, if the calling task's process may have no more. */
bool descriptor_refused(void);

/* Gives it to the calling task's process, and returns its descriptor. */
int file_open(struct file *file);
struct file *file_of(int fd);

/* It may have become ready. */
void file_changed(const struct file *file);
void real_file_changed(void *unused, int fd);

/* Real descriptors of the calling task's process, so that they too are counted and taken back. */
int real_file_opened(int fd);
int real_file_close(int fd);

void files_close_all(const struct process *process);

#endif
