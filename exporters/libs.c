#include "exporters/libs.h"

#include <dlfcn.h>

static void *load(const char *library, const char *package, struct pk_error *error)
{
	void *handle;

	if (getuid() == 0 || geteuid() == 0) {
		pk_fail(error, -EPERM, "%s is never loaded as root", library);
		return NULL;
	}
	handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
	if (!handle)
		pk_fail(error, -ENOENT, "%s; install the package %s", dlerror(), package);
	return handle;
}

int pk_libs_load_curl(struct pk_libs *libs, struct pk_error *error)
{
	void *handle = load("libcurl.so.4", "libcurl4", error);
	bool complete = true;

	if (!handle)
		return -ELIBACC;
#define FIND(name) complete &= (libs->name = dlsym(handle, "curl_" #name)) != NULL;
	PK_CURL_FUNCTIONS(FIND)
	if (!complete || libs->global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return pk_fail(error, -ELIBBAD, "libcurl.so.4 cannot be started");
	return 0;
}

int pk_libs_load_crypto(struct pk_libs *libs, struct pk_error *error)
{
	void *handle = load("libcrypto.so.3", "libssl3", error);

	if (!handle)
		return -ELIBACC;
	libs->hmac = dlsym(handle, "HMAC");
	libs->sha256 = dlsym(handle, "EVP_sha256");
	if (!libs->hmac || !libs->sha256)
		return pk_fail(error, -ELIBBAD, "libcrypto.so.3 has no HMAC");
	return 0;
}
