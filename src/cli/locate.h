/* Finds the files that belong to this copy of railweave: built, installed, or installed and moved.
 */
#ifndef RW_CLI_LOCATE_H
#define RW_CLI_LOCATE_H

#define RW_PLUGIN_FILE "libnccl-net-railweave.so"

/*
 * in_build is relative to the top of the build folder; installed is the absolute path that
 * configure chose (RW_PRIVATEDIR and RW_PKGDATADIR help). Returns an absolute path to
 * free, or NULL if there is no such file or folder.
 */
char *rw_locate(const char *in_build, const char *installed);

/* A folder in which the plugin is the only library, so that it hides none on a search path. */
char *rw_locate_plugin_folder(void);

char *rw_locate_plugin(void);

#endif
