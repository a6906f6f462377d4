#include "gvisor/descriptors.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/un.h>

#include "base/text.h"
#include "gvisor/calls.h"
#include "policy/programs.h"

#define SOCKET_TYPE_MASK 0xf

static const char *const runtime_sockets[] = {
	"docker.sock",	    "containerd.sock", "containerd.sock.ttrpc", "crio.sock", "podman.sock",
	"cri-dockerd.sock", "dockershim.sock", "buildkitd.sock",	NULL};

/* The note has its path. */
static void tell_open(const struct pk_point *point, uint32_t flags)
{
	struct pk_trace_reader *reader = point->reader;
	struct pk_trace_note *note = &reader->note;
	uint64_t hash = pk_note_path_hash(note);
	bool writes = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
	bool creates = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);

	note->operation = creates ? PK_OP_CREATE : PK_OP_OPEN;
	note->also_reads = (writes || creates) && (flags & O_ACCMODE) != O_WRONLY;
	if (writes || creates)
		note->flags |=
			PK_F_WRITE | (strstr(note->text, "/__pycache__/") ? PK_F_ROUTINE : 0);
	if (note->error)
		note->flags |= PK_F_FAILED | PK_F_UNPERMITTED;
	else
		reader->opened[hash % PK_READER_SLOTS] = hash;
	if (writes && !note->error)
		reader->written[hash % PK_READER_SLOTS] = hash;
	pk_point_tell(point);
}

void pk_on_open(const struct pk_point *point, void *message)
{
	const Pk__Point__Open *open = message;
	const char *name = pk_traced_call_name(open->number);
	uint32_t error = pk_result_error(open->result);
	struct pk_trace_note *note;
	struct pk_traced_fd *file;
	uint32_t flags;

	if (!open->result || !name ||
	    (error && error != EACCES && error != EPERM && error != EROFS))
		return;
	flags = pk_streq(name, "creat") ? O_WRONLY | O_CREAT | O_TRUNC : open->flags;
	note = pk_point_begin(point, PK_EVENT_FILE);
	pk_note_set_path(note, *open->directory == '/' ? open->directory : point->context->cwd,
			 open->path);
	note->call = (uint32_t)open->number;
	note->error = error;
	if (!error) {
		note->result = (uint64_t)open->result->value;
		file = pk_point_add_fd(point, open->result->value);
		file->path = pk_note_path_hash(note);
		file->flags = flags;
	}
	if (!(flags & O_PATH))
		tell_open(point, flags);
}

static void set_stdio(const struct pk_point *point, int64_t fd, const char *path, bool on_socket)
{
	const char *pipe = pk_text_after(path, "pipe:[");

	if (fd != STDIN_FILENO && fd != STDOUT_FILENO)
		return;
	point->process->life.pipes[fd] = pipe ? strtoull(pipe, NULL, 10) : 0;
	point->process->life.on_socket[fd] = on_socket;
}

/*
 * An open has only the name that was asked for. A close has the file's own, which shows what lay
 * behind a symlink, and what was opened by a call that gVisor did not report.
 */
void pk_on_close(const struct pk_point *point, void *message)
{
	const Pk__Point__Close *close = message;
	struct pk_traced_fd *found = pk_point_own_fd(point, close->fd);
	struct pk_traced_fd file =
		found ? PK_TAKE(*found, (struct pk_traced_fd){}) : (struct pk_traced_fd){};
	struct pk_trace_note *note;
	uint64_t hash;

	set_stdio(point, close->fd, "", false);
	if (*close->path != '/' || pk_path_strip_deleted(close->path) || file.flags & O_PATH)
		return;
	note = pk_point_begin(point, PK_EVENT_FILE);
	pk_note_set_path(note, "", close->path);
	note->call = (uint32_t)pk_traced_call_number("close");
	hash = pk_note_path_hash(note);
	/* One that it inherited may have been opened only to write. */
	if (!file.path && hash == point->reader->written[hash % PK_READER_SLOTS])
		return;
	if (hash != (file.path ?: point->reader->opened[hash % PK_READER_SLOTS]))
		tell_open(point, file.flags);
}

void pk_on_dup(const struct pk_point *point, void *message)
{
	const Pk__Point__Dup *dup = message;
	struct pk_traced_fd *replaced = pk_point_own_fd(point, dup->to);

	if (!dup->result || dup->result->error || dup->from == dup->to)
		return;
	set_stdio(point, dup->to, dup->path, pk_point_socket(point, dup->from));
	if (replaced)
		*replaced = (struct pk_traced_fd){};
}

void pk_on_socket(const struct pk_point *point, void *message)
{
	const Pk__Point__Socket *socket = message;
	struct pk_traced_fd *made;

	if (!socket->result || socket->result->error)
		return;
	made = pk_point_add_fd(point, socket->result->value);
	if (socket->family == AF_INET || socket->family == AF_INET6)
		made->protocol = (socket->type & SOCKET_TYPE_MASK) == SOCK_STREAM ? IPPROTO_TCP
										  : IPPROTO_UDP;
	if (socket->family == AF_PACKET) {
		pk_point_begin(point, PK_EVENT_SOCKET)->flags = PK_F_PACKET;
		pk_point_tell(point);
	}
}

union address {
	sa_family_t family;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_un local;
	char terminated[sizeof(struct sockaddr_un) + 1];
};

static union address address_of(const Pk__Point__Address *call)
{
	union address address = {.terminated = {}};

	if (call->address.len)
		memcpy(&address, call->address.data, MIN(call->address.len, sizeof(address.local)));
	return address;
}

static bool read_endpoint(const union address *address, struct pk_endpoint *endpoint)
{
	*endpoint = (struct pk_endpoint){.addr.bytes = {[10] = 0xff, 0xff},
					 .port = ntohs(address->v4.sin_port)};
	if (address->family == AF_INET)
		memcpy(&endpoint->addr.bytes[12], &address->v4.sin_addr, sizeof(struct in_addr));
	if (address->family == AF_INET6)
		memcpy(&endpoint->addr, &address->v6.sin6_addr, sizeof(endpoint->addr));
	return address->family == AF_INET || address->family == AF_INET6;
}

static void tell_local(const struct pk_point *point, const char *path)
{
	struct pk_trace_note *note = pk_point_begin(point, PK_EVENT_FILE);

	pk_note_set_path(note, point->context->cwd, path);
	note->call = (uint32_t)pk_traced_call_number("connect");
	note->operation = PK_OP_CONNECT;
	note->flags |= PK_F_WRITE;
	if (pk_program_is_among(runtime_sockets, pk_text_basename(note->text))) {
		note->flags |= PK_F_SENSITIVE;
		note->door = PK_DOOR_RUNTIME_SOCKET;
	}
	pk_point_tell(point);
}

/* A connection to no address goes to loopback. */
static void mean_loopback(struct pk_addr *addr)
{
	static const struct pk_addr any_v6, any_v4 = {{[10] = 0xff, 0xff}};

	if (memcmp(addr, &any_v4, sizeof(*addr)) == 0)
		addr->bytes[12] = 127;
	else if (memcmp(addr, &any_v6, sizeof(*addr)) != 0)
		return;
	addr->bytes[15] = 1;
}

/* As the call begins, which is before the host can see its first packet. */
void pk_on_connect(const struct pk_point *point, void *message)
{
	const Pk__Point__Address *call = message;
	const struct pk_traced_fd *socket = pk_point_socket(point, call->fd);
	union address address = address_of(call);
	struct pk_trace_note *note;

	if (call->result)
		return;
	if (address.family == AF_UNIX && address.local.sun_path[0])
		tell_local(point, address.terminated + offsetof(struct sockaddr_un, sun_path));
	note = pk_point_begin(point, PK_EVENT_CONNECT);
	if (!read_endpoint(&address, &note->dest))
		return;
	mean_loopback(&note->dest.addr);
	note->protocol = socket ? socket->protocol : IPPROTO_TCP;
	pk_point_tell(point);
}

void pk_on_bind(const struct pk_point *point, void *message)
{
	const Pk__Point__Address *call = message;
	struct pk_traced_fd *socket = pk_point_socket(point, call->fd);
	union address address = address_of(call);

	if (socket && call->result && !call->result->error)
		read_endpoint(&address, &socket->bound);
}

void pk_descriptors_listen(const struct pk_point *point, int64_t fd)
{
	const struct pk_traced_fd *socket = pk_point_socket(point, fd);
	struct pk_trace_note *note;

	if (!socket)
		return;
	note = pk_point_begin(point, PK_EVENT_LISTEN);
	note->dest = socket->bound;
	note->protocol = IPPROTO_TCP;
	pk_point_tell(point);
}
