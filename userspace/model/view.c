#include "model/view.h"

struct pk_invocation pk_exec_program(const struct pk_event *exec)
{
	return (struct pk_invocation){
		.name = exec->program,
		.exe = exec->exec.exe,
		.command = exec->exec.command,
		.script = exec->exec.script,
		.argv = exec->exec.argv,
		.argv_len = exec->exec.argv ? exec->exec.argv_len : 0,
	};
}

struct pk_invocation pk_view_program(const struct pk_view *view)
{
	if (view->event->kind == PK_EVENT_EXEC &&
	    (view->event->exec.argv || !view->image || view->event->flags & PK_F_PREVENTED))
		return pk_exec_program(view->event);
	return view->image ? view->image->program : (struct pk_invocation){};
}

const struct pk_image *pk_view_parent(const struct pk_view *view)
{
	if (view->image && view->image->pid == view->event->pid)
		return view->image->parent;
	return view->image;
}
