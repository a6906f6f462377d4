/* The way from the hooks to on_record(). */
#pragma once

#include "sensor/sensor.h"

int pk_ring_fd(const struct pk_sensor *sensor);
/* Hands at most `most` records to on_record(), and returns how many. */
unsigned int pk_ring_drain(struct pk_sensor *sensor, unsigned int most);

/* Call about once a second: a successor can go back as far as the last call but one. */
void pk_ring_checkpoint(struct pk_sensor *sensor);
/* Call after the activation, and before the first drain. It goes back only if it safely can. */
void pk_ring_resume(struct pk_sensor *sensor, bool go_back);

/* For the sensor's own use. The last is a ring_buffer_sample_fn. */
int pk_ring_open(struct pk_sensor *sensor);
void pk_ring_close(struct pk_sensor *sensor);
int pk_ring_take_record(void *context, void *data, size_t size);
