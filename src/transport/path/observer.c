#include "transport/path/observer.h"

const struct rw_observer *rw_observer;
