/* A group's fixture: the hooks, loaded on the real kernel but never put in force. */
#pragma once

#include "sensor/sensor.h"

int open_sensor(void **state);
int close_sensor(void **state);
/* Skips the test unless it runs as root. */
struct pk_sensor *loaded_sensor(void **state);
