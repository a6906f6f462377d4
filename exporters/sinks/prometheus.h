/* Prometheus's text format on /metrics, with /healthz and /readyz. */
#pragma once

#include <event2/event.h>

#include "base/addr.h"
#include "exporters/metrics/metrics.h"

struct evhttp;

/* Returns a listening socket. It is made early, because a low port needs root. */
int pk_prometheus_listen(const struct pk_endpoint *at, struct pk_error *error);
/* Takes over the socket, unless it fails and returns NULL. evhttp_free() ends the server. */
struct evhttp *pk_prometheus_serve(struct event_base *loop, int socket, struct pk_metrics *metrics);
