#include "cli/events/sources.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/settings.h"
#include "cli/events/lines.h"
#include "cli/output.h"

/* Twice what the plugin lets a file and a folder grow to. */
#define LARGEST_FILE (4 * RW_MIB)
#define MOST_OF_A_USER (512 * RW_MIB)

#define LEAST_CHARGE (4 * RW_KIB) /* so that empty files are bounded too */
#define MOST_COMPLAINTS 20

struct user {
	uid_t uid;
	uint64_t charged;
};

struct host_search {
	struct rw_sources *sources;
	size_t user_count;
	struct user *users;
};

static bool may_complain(struct rw_sources *sources)
{
	if (sources->unread++ == MOST_COMPLAINTS && !sources->quiet)
		rw_cli_error("more cannot be read; they are only counted");
	return sources->unread <= MOST_COMPLAINTS && !sources->quiet;
}

static void complain(struct rw_sources *sources, const char *path, const char *reason)
{
	if (may_complain(sources))
		rw_cli_error("cannot read %s: %s", path, reason);
}

static const char *reason_of(int err)
{
	if (err == -EMSGSIZE)
		return "a line is over 1 MiB long, and an event has at most 4096 bytes. The rest "
		       "of "
		       "the file is left out.";
	if (err == -EILSEQ)
		return "none of its lines is an event. A record is JSON lines in ASCII: unpack a "
		       "file that is compressed, and convert one that is in UTF-16.";
	return strerror(-err);
}

static void hand_over(struct rw_sources *sources, const struct rw_source *source)
{
	const int err = sources->read(source, sources->argument);

	if (err == -ENOMEM || err == -E2BIG)
		sources->fatal = err;
	else if (err)
		complain(sources, source->path, reason_of(err));
}

/* A file that was deleted since it was listed is no loss: the plugin does that to old ones. */
static bool open_source(struct rw_sources *sources, struct rw_source *source, bool was_listed)
{
	source->fd = open(source->path, O_RDONLY | O_CLOEXEC | O_NOCTTY |
						(was_listed ? O_NOFOLLOW | O_NONBLOCK : 0));
	if (source->fd >= 0 && !fstat(source->fd, &source->status))
		return true;
	if (errno != ENOENT || !was_listed)
		complain(sources, source->path,
			 errno == ELOOP && was_listed ? "it is a link" : strerror(errno));
	if (source->fd >= 0)
		close(source->fd);
	return false;
}

static struct user *find_user(struct host_search *search, uid_t uid)
{
	struct user *users;

	for (size_t i = 0; i < search->user_count; i++) {
		if (search->users[i].uid == uid)
			return &search->users[i];
	}
	users = reallocarray(search->users, search->user_count + 1, sizeof(*users));
	if (!users)
		return NULL;
	search->users = users;
	users[search->user_count] = (struct user){ uid, 0 };
	return &users[search->user_count++];
}

static void read_users_file(struct rw_sources *sources, const char *path, struct user *user)
{
	struct rw_source source = { path, .most_bytes = LARGEST_FILE, .is_surely_a_record = true };

	user->charged += LEAST_CHARGE;
	if (!open_source(sources, &source, true))
		return;
	if (!S_ISREG(source.status.st_mode) || source.status.st_uid != user->uid) {
		complain(sources, path, "it is not a plain file of the folder's owner");
	} else if ((uint64_t)source.status.st_size > LARGEST_FILE) {
		complain(sources, path,
			 "it has over 4 MiB, which the plugin never writes. Name it to read it.");
	} else {
		user->charged += (uint64_t)source.status.st_size;
		hand_over(sources, &source);
	}
	close(source.fd);
}

static int visit_entry(const struct rw_folder_entry *entry, void *argument, struct rw_why *why)
{
	struct host_search *search = argument;
	char path[PATH_MAX];
	struct user *user;

	if (search->sources->fatal ||
	    fnmatch(RW_RECORD_PREFIX "*" RW_RECORD_SUFFIX, entry->name, 0))
		return 0;
	user = find_user(search, entry->owner);
	if (!user) {
		search->sources->fatal = -ENOMEM;
		return 0;
	}
	if (user->charged > MOST_OF_A_USER)
		return rw_explain(why, -EFBIG,
				  "the record of uid %u has over 512 MiB, and the rest of %s is "
				  "left out. Name that folder to read it.",
				  entry->owner, entry->folder);
	snprintf(path, sizeof(path), "%s/%s", entry->folder, entry->name);
	read_users_file(search->sources, path, user);
	return 0;
}

void rw_sources_read_host(struct rw_sources *sources)
{
	struct host_search search = { .sources = sources };
	struct rw_why why;
	const int err =
		rw_folders_list(rw_settings.dir, geteuid() ? RW_OWN_FOLDERS : RW_READABLE_FOLDERS,
				visit_entry, &search, &why);

	if (err && (rw_settings.dir || !rw_folder_was_refused(err)) && may_complain(sources))
		rw_cli_error("%s", why.text);
	free(search.users);
}

static void read_file(struct rw_sources *sources, const char *path, const char *listed_as)
{
	struct rw_source source = { path, .most_bytes = UINT64_MAX };

	source.is_surely_a_record = !listed_as || strstr(listed_as, RW_RECORD_SUFFIX);
	if (!open_source(sources, &source, listed_as))
		return;
	hand_over(sources, &source);
	close(source.fd);
}

static void read_entry(struct rw_sources *sources, const FTSENT *entry)
{
	if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP)
		return;
	if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
		complain(sources, entry->fts_path, strerror(entry->fts_errno));
	else if (entry->fts_level == FTS_ROOTLEVEL)
		read_file(sources, entry->fts_path, NULL);
	else if (entry->fts_info == FTS_F)
		read_file(sources, entry->fts_path, entry->fts_name);
	else
		sources->links += entry->fts_info == FTS_SL;
}

static void read_standard_input(struct rw_sources *sources)
{
	struct rw_source source = { "standard input", STDIN_FILENO, .most_bytes = UINT64_MAX,
				    .is_surely_a_record = true };

	if (fstat(source.fd, &source.status))
		complain(sources, source.path, strerror(errno));
	else
		hand_over(sources, &source);
}

void rw_sources_read_path(struct rw_sources *sources, char *path)
{
	char *const roots[] = { path, NULL };
	const FTSENT *entry;
	FTS *walk;

	if (!strcmp(path, "-")) {
		read_standard_input(sources);
		return;
	}
	walk = fts_open(roots, FTS_COMFOLLOW | FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	while (walk && !sources->fatal && (entry = fts_read(walk)))
		read_entry(sources, entry);
	if (!sources->fatal && errno)
		complain(sources, path, strerror(errno));
	if (walk)
		fts_close(walk);
}
