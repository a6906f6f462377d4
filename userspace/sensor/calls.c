/* The syscalls that the hook at sys_exit looks further at. */
#include <string.h>

#include "base/syscalls.h"
#include "sensor/internal.h"

static const struct {
	enum pk_call call;
	const char *names[10];
} calls[] = {
	{PK_CALL_WRITE,
	 {"write", "writev", "pwrite64", "pwritev", "pwritev2", "sendfile", "sendfile64"}},
	{PK_CALL_COPY, {"splice", "copy_file_range"}},
	{PK_CALL_RESIZE, {"ftruncate", "ftruncate64"}},
	{PK_CALL_ALLOCATE, {"fallocate"}},
	{PK_CALL_OPEN, {"open", "openat", "openat2", "creat", "open_by_handle_at"}},
	{PK_CALL_CREATE, {"mknod", "mknodat", "symlink", "symlinkat", "link", "linkat"}},
	{PK_CALL_MKDIR, {"mkdir", "mkdirat"}},
	{PK_CALL_REMOVE, {"unlink"}},
	{PK_CALL_REMOVE_AT, {"unlinkat"}},
	{PK_CALL_RMDIR, {"rmdir"}},
	{PK_CALL_MEMFD, {"memfd_create"}},
	{PK_CALL_ATTACH, {"shmat"}},
	{PK_CALL_RENAME, {"rename", "renameat", "renameat2"}},
	{PK_CALL_FORK, {"fork", "vfork", "clone", "clone3"}},
	{PK_CALL_SOCKET, {"socket"}},
	{PK_CALL_SOCKETCALL, {"socketcall"}},
	{PK_CALL_ASYNC, {"io_setup", "io_uring_setup"}},
	{PK_CALL_BIND, {"bind"}},
	{PK_CALL_CONNECT, {"connect"}},
	{PK_CALL_SEND, {"send", "sendto", "sendmsg", "sendmmsg"}},
};

void pk_calls_install(struct pk_shared *shared)
{
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		for (const char *const *name = calls[i].names; *name; name++) {
			const struct pk_syscall *syscall = NULL;

			while ((syscall = pk_syscall_next(*name, syscall)))
				shared->calls[syscall->number].by_abi[syscall->abi] =
					(uint8_t)calls[i].call;
		}
	}
}
