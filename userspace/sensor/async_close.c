#include "sensor/async_close.h"

#include "base/thread.h"

static void close_all(struct pk_buf *fds)
{
	for (size_t i = 0; i < fds->len / sizeof(int); i++)
		close(((int *)fds->data)[i]);
	pk_buf_release(fds);
}

static void *close_thread(void *fds)
{
	close_all(fds);
	free(fds);
	return NULL;
}

void pk_async_close(struct pk_buf *fds)
{
	struct pk_buf *taken = fds->len ? malloc(sizeof(*taken)) : NULL;
	pthread_t thread;

	if (!taken) {
		close_all(fds);
		return;
	}
	*taken = PK_TAKE(*fds, (struct pk_buf){});
	if (pk_thread_start(&thread, "close", close_thread, taken) == 0)
		pthread_detach(thread);
	else
		close_thread(taken);
}
