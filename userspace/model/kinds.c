#include "model/field.h"

const struct pk_kind pk_kinds[PK_EVENT_KINDS] = {
	[PK_EVENT_FORK] = {"fork", "A new process. Threads are only counted.",
			   .summary = "{program} forked process {pid}"},
	[PK_EVENT_EXEC] = {"exec", "A process became another program.",
			   .summary = "process {pid} ran {exe}", .ignored = PK_F_ADOPTED},
	[PK_EVENT_EXIT] = {"exit", "The last thread of a process ended.",
			   .summary = "{program} (process {pid}) ended"},
	[PK_EVENT_CONNECT] = {"connect", "An IP connection was tried, or a datagram sent.",
			      .summary = "{program} tried to reach {dest}"},
	[PK_EVENT_FAILURE] = {"failure", "An allowed connection failed.",
			      .summary = "the connection of {program} to {dest} failed: {error}"},
	[PK_EVENT_LOOKUP] = {"lookup", "A DNS query. Its destination is the resolver.",
			     .summary = "{program} looked up {name}",
			     .ignored = PK_F_SEARCH | PK_F_ROUTINE},
	[PK_EVENT_ANSWER] = {"answer", "One address from a resolver's reply.",
			     .summary = "{name} resolved to {addr}", .unhooked = true},
	[PK_EVENT_SOCKET] = {"socket", "A socket that the egress gate cannot see.",
			     .summary =
				     "{program} has a socket of family {family} outside the gate"},
	[PK_EVENT_SAMPLE] = {"sample",
			     "The use of resources so far, by the sandbox or by one tool.",
			     .summary = "{processes} processes use {memory} of memory and have "
					"written {disk}",
			     .unhooked = true},
	[PK_EVENT_LIMIT] = {"limit", "A use passed its limit, the sandbox's or a tool's.",
			    .summary = "{used} {measure} (limit: {limit})"},
	[PK_EVENT_LOSS] = {"loss", "Events were dropped.",
			   .summary =
				   "{count} events were lost, so rules may have missed something",
			   .unhooked = true},
	[PK_EVENT_SYSCALL] = {"syscall",
			      "An escape call, or a call that some rule names, has returned.",
			      .summary = "{program} {deed}"},
	[PK_EVENT_FILE] =
		{"file",
		 "An act on a file that is denied, is a canary, or gives access to the host. Others are not reported.",
		 .summary = "{program} {deed} {path}"},
	[PK_EVENT_PRIVILEGE] =
		{"privilege",
		 "A process gained privilege, or ran a program that is meant to give it.",
		 .summary = "{program} reached for privilege ({gain})"},
	[PK_EVENT_MIGRATE] = {"migrate", "A process came to be outside the sandbox's cgroup.",
			      .summary = "{program} (process {pid}) left the sandbox's cgroup"},
	[PK_EVENT_TAMPER] =
		{"tamper",
		 "An act against picket's processes, maps or files, be it done or refused.",
		 .summary = "{program} {deed} picket's {asset}"},
	[PK_EVENT_MISMATCH] = {"mismatch", "The sandbox is not what `expect` says.",
			       .summary = "the sandbox {found}, against expect.{expected}",
			       .unhooked = true},
};

const struct pk_resource_info pk_resources[PK_RESOURCES] = {
	[PK_RES_PROCESSES] = {"processes", "processes", "live processes", PK_TYPE_COUNT},
	[PK_RES_TASKS] = {"tasks", "tasks", "tasks with threads and zombies", PK_TYPE_COUNT},
	[PK_RES_DISK] = {"disk", "disk_bytes", "of net disk growth", PK_TYPE_SIZE},
	[PK_RES_FILES] = {"files", "files", "new files", PK_TYPE_COUNT},
	[PK_RES_EGRESS] = {"egress", "egress_bytes", "sent", PK_TYPE_SIZE},
	[PK_RES_INGRESS] = {"ingress", "ingress_bytes", "received", PK_TYPE_SIZE},
	[PK_RES_MEMORY] = {"memory", "memory_bytes", "of memory", PK_TYPE_SIZE},
	[PK_RES_CPU] = {"cpu", "cpu_seconds", "of CPU time", PK_TYPE_DURATION},
	[PK_RES_WALL] = {"wall", "wall_seconds", "of wall time", PK_TYPE_DURATION},
	[PK_RES_FAILED_FORKS] = {"failed_forks", NULL, "forks refused at pids.max within a minute",
				 PK_TYPE_COUNT},
};
