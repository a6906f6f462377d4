/* Preloaded into picket, this gives $LANDLOCK_ABI as Landlock's version. With 0, it is off. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/landlock.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>

long syscall(long number, ...);

long syscall(long number, ...)
{
	__typeof__(syscall) *real = (__typeof__(syscall) *)dlsym(RTLD_NEXT, "syscall");
	long args[6], abi;
	va_list list;

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (number != SYS_landlock_create_ruleset ||
	    (unsigned int)args[2] != LANDLOCK_CREATE_RULESET_VERSION)
		return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
	abi = strtol(getenv("LANDLOCK_ABI") ?: "0", NULL, 10);
	errno = EOPNOTSUPP;
	return abi ?: -1;
}
