#include "sensor/object.h"

__asm__(".pushsection .rodata\n"
	".balign 8\n"
	".globl pk_object_start, pk_object_end\n"
	"pk_object_start:\n"
	".incbin \"bpf/picket.bpf.o\"\n"
	"pk_object_end:\n"
	".popsection");
