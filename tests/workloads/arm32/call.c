/*
 * call-arm32 NUMBER [ARG]...
 *
 * What `call -3` runs on arm64, where only a 32-bit program can make a 32-bit call. Numbers are
 * decimal. It exits with the call's errno, or 0. It needs no C library.
 */
#define ARGS 6
#define EXIT_GROUP 248
#define MAX_ERRNO 4095

long make_call(long number, const long args[ARGS]);
void start(const long *stack);

#ifdef __arm__
__asm__(".globl _start\n"
	"_start: mov r0, sp\n"
	"b start\n"
	"make_call: push {r4, r5, r7, lr}\n"
	"mov r7, r0\n"
	"ldm r1, {r0-r5}\n"
	"svc 0\n"
	"pop {r4, r5, r7, pc}\n");
#endif

static long argument(const char *text)
{
	static long structure[64];
	const char *digits = text + (*text == '=' || *text == '-');
	const char *end = digits;
	unsigned long value = 0;

	for (; *end >= '0' && *end <= '9'; end++)
		value = value * 10 + (*end - '0');
	if (end == digits || *end)
		return (long)text;
	structure[0] = *text == '=' ? (long)value : structure[0];
	return *text == '=' ? (long)structure : (long)(*text == '-' ? -value : value);
}

void start(const long *stack)
{
	const char *const *argv = (const char *const *)stack + 1;
	static long args[ARGS];
	unsigned long result;

	for (int i = 0; i < ARGS && i + 2 < stack[0]; i++)
		args[i] = argument(argv[i + 2]);
	result = make_call(argument(argv[1]), args);
	args[0] = -result <= MAX_ERRNO ? (long)-result : 0;
	make_call(EXIT_GROUP, args);
}
