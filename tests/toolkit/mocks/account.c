/* For preloading: a password database in which everyone's home is MOCK_HOME. */
#include <pwd.h>
#include <stdlib.h>

struct passwd *getpwuid(uid_t uid)
{
	static struct passwd user = { .pw_name = "user" };

	user.pw_uid = uid;
	user.pw_dir = getenv("MOCK_HOME");
	return &user;
}
