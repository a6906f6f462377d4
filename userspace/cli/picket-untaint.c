/* Takes a taint off this Kubernetes node once its daemon is watching, and then idles as a sidecar.
 */
#include <curl/curl.h>
#include <string.h>

#include "api/control.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/text.h"

#define USAGE "usage: picket-untaint STATE-DIR CREDENTIALS-DIR NODE TAINT-KEY"
#define ANSWER_MAX (4 << 20)
#define TIMEOUT_SECONDS 30L
#define PAUSE_MAX_SECONDS 32U

PK_DEFINE_CLEANUP(CURL *, curl_easy_cleanup)
PK_DEFINE_CLEANUP(struct curl_slist *, curl_slist_free_all)

struct node {
	const char *name;
	struct pk_buf url, ca_file, token_file;
};

static size_t collect(char *data, size_t size __maybe_unused, size_t len, void *context)
{
	struct pk_buf *answer = context;

	pk_buf_append(answer, data, len);
	return answer->failed || answer->len > ANSWER_MAX ? 0 : len;
}

/* A GET, or with `patch` a PATCH. The token is read each time, as the kubelet replaces it. */
static int ask(const struct node *node, const char *patch, struct pk_buf *answer,
	       struct pk_error *error)
{
	__cleanup(curl_slist_free_allp) struct curl_slist *headers =
		curl_slist_append(NULL, "Content-Type: application/json-patch+json");
	__cleanup(curl_easy_cleanupp) CURL *curl = curl_easy_init();
	__autobuf struct pk_buf token = {};
	int r = pk_fs_read(AT_FDCWD, node->token_file.data, ANSWER_MAX, &token);
	long status = 0;
	CURLcode code;

	if (r < 0)
		return pk_fail_errno(error, r, "cannot read %s", node->token_file.data);
	if (!curl || !headers)
		return pk_fail(error, -ENOMEM, "out of memory");
	curl_easy_setopt(curl, CURLOPT_URL, node->url.data);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_CAINFO, node->ca_file.data);
	curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
	curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, pk_buf_str(&token));
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
	if (patch) {
		curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PATCH");
		curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, patch);
	}
	code = curl_easy_perform(curl);
	if (code != CURLE_OK)
		return pk_fail(error, -EIO, "%s: %s", node->url.data, curl_easy_strerror(code));
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	if (status != 200)
		return pk_fail(error, -EIO, "the API server answered %ld: %s", status,
			       pk_buf_str(answer));
	return 0;
}

/* A taint has only its index for an address, so the patch fails if the list has changed. */
static void add_removal(struct pk_buf *patch, int index, const char *key)
{
	pk_json_object(patch, NULL);
	pk_buf_printf(patch, "\"op\":\"test\",\"path\":\"/spec/taints/%d/key\"", index);
	pk_json_string(patch, "value", key);
	pk_json_object_end(patch);
	pk_json_object(patch, NULL);
	pk_buf_printf(patch, "\"op\":\"remove\",\"path\":\"/spec/taints/%d\"", index);
	pk_json_object_end(patch);
}

/* Returns how many it removed: one key may be there with several effects. */
static int untaint(const struct node *node, const char *key, struct pk_error *error)
{
	__autobuf struct pk_buf answer = {}, patch = {};
	__cleanup(cJSON_Deletep) cJSON *root = NULL;
	const cJSON *spec, *taint;
	int index = 0, removed = 0;
	int r = ask(node, NULL, &answer, error);

	if (r < 0)
		return r;
	root = cJSON_Parse(pk_buf_str(&answer));
	spec = cJSON_GetObjectItem(root, "spec");
	if (!spec)
		return pk_fail(error, -EPROTO, "the API server's answer is no node");
	pk_json_array(&patch, NULL);
	cJSON_ArrayForEach(taint, cJSON_GetObjectItem(spec, "taints")) {
		if (pk_streq(cJSON_GetStringValue(cJSON_GetObjectItem(taint, "key")) ?: "", key)) {
			add_removal(&patch, index, key);
			removed++;
		} else {
			index++;
		}
	}
	pk_json_array_end(&patch);
	if (patch.failed)
		return pk_fail(error, -ENOMEM, "out of memory");
	pk_buf_reset(&answer);
	return removed ? ask(node, patch.data, &answer, error) ?: removed : 0;
}

static int locate(struct node *node, const char *credentials, struct pk_error *error)
{
	const char *host = getenv("KUBERNETES_SERVICE_HOST");
	const char *port = getenv("KUBERNETES_SERVICE_PORT");

	if (!host || !port)
		return pk_fail(error, -EINVAL,
			       "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT must be set");
	pk_buf_printf(&node->url, strchr(host, ':') ? "https://[%s]" : "https://%s", host);
	pk_buf_printf(&node->url, ":%s/api/v1/nodes/%s", port, node->name);
	pk_buf_printf(&node->ca_file, "%s/ca.crt", credentials);
	pk_buf_printf(&node->token_file, "%s/token", credentials);
	if (node->url.failed || node->ca_file.failed || node->token_file.failed)
		return pk_fail(error, -ENOMEM, "out of memory");
	return 0;
}

/* A daemon answers `ps` only once it has adopted all that runs. */
static int ask_daemon(const char *state_dir, struct pk_error *error)
{
	__autobuf struct pk_buf result = {};

	return pk_control_ask(state_dir, "ps", NULL, &result, error);
}

int main(int argc, char **argv)
{
	struct pk_error error = {USAGE}, told = {};
	struct node node = {.name = argc == 5 ? argv[3] : NULL};
	int r;

	if (!node.name || locate(&node, argv[2], &error) < 0) {
		pk_log("%s", error.text);
		return EXIT_FAILURE;
	}
	for (unsigned int seconds = 1;;) {
		r = ask_daemon(argv[1], &error);
		if (r == 0) {
			r = untaint(&node, argv[4], &error);
			seconds = MIN(2 * seconds, PAUSE_MAX_SECONDS);
		}
		if (r >= 0)
			break;
		if (!pk_streq(error.text, told.text))
			pk_log("%s stays as it is for now: %s", node.name, error.text);
		told = error;
		sleep(seconds);
	}
	pk_log(r ? "%s no longer has the taint %s" : "%s does not have the taint %s", node.name,
	       argv[4]);
	for (;;)
		pause();
}
