/* Finds and opens the files of a record: this host's, or those that were gathered from many. */
#ifndef RW_CLI_EVENTS_SOURCES_H
#define RW_CLI_EVENTS_SOURCES_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct rw_source {
	const char *path;
	int fd;
	struct stat status;
	uint64_t most_bytes;
	bool is_surely_a_record; /* or else it only lay in a folder that was named */
};

struct rw_sources {
	/* A negative errno counts the file as unread. -ENOMEM and -E2BIG end the search too. */
	int (*read)(const struct rw_source *source, void *argument);
	void *argument;
	bool quiet;      /* do not name what is unread on stderr */
	unsigned unread; /* files and folders */
	unsigned links;  /* within folders; they are not followed */
	int fatal;
};

/* The caller's own record; for root, every user's. Nothing in a user's folder is trusted. */
void rw_sources_read_host(struct rw_sources *sources);

/* A file, a folder with all below it, or "-" for standard input. */
void rw_sources_read_path(struct rw_sources *sources, char *path);

#endif
