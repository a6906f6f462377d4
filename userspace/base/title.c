#include "base/title.h"

#include "base/fs.h"
#include "base/text.h"

char **pk_title_take_arguments(int argc, char **argv)
{
	size_t table = ((size_t)argc + 1) * sizeof(*argv), size = table;
	char **copy, *text;

	for (int i = 0; i < argc; i++)
		size += strlen(argv[i]) + 1;
	copy = calloc(1, size);
	if (!copy)
		return NULL;
	text = (char *)copy + table;
	for (int i = 0; i < argc; i++) {
		copy[i] = text;
		text = stpcpy(text, argv[i]) + 1;
	}
	return copy;
}

void pk_title_set(const char *title)
{
	__autobuf struct pk_buf line = {};

	if (pk_fs_read(AT_FDCWD, "/proc/self/cmdline", SIZE_MAX, &line) < 0 || !line.len)
		return;
	memset(program_invocation_name, 0, line.len);
	pk_text_copy(program_invocation_name, line.len, title);
}
