// The whole public API.
#pragma once

#include "base/address.h"
#include "base/error.h"
#include "base/rights.h"
#include "dts/blocking/blocking.h"
#include "dts/config.h"
#include "dts/connection_info.h"
#include "dts/context.h"
#include "dts/event.h"
#include "dts/logging.h"
#include "dts/operation.h"
#include "dts/remote_slice.h"
#include "dts/worker.h"
