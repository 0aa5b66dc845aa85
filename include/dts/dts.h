// The whole C++ API, but for Asio's part.
//
// Unless its header says otherwise:
// - A type is a plain value. Many threads may read one at once, or one thread may change it.
// - Any thread may call a free or static function.
// - An argument is needed only during the call.
// - A reference, pointer or view that a member returns lives as long as its object is unchanged.
//   The to_string() of an enum views a constant.
#pragma once

#include "dts/address.h"
#include "dts/batch.h"
#include "dts/config.h"
#include "dts/connection_info.h"
#include "dts/context.h"
#include "dts/engine.h"
#include "dts/error.h"
#include "dts/event.h"
#include "dts/interrupter.h"
#include "dts/logging.h"
#include "dts/operation.h"
#include "dts/remote_slice.h"
#include "dts/rights.h"
#include "dts/version.h"
#include "dts/worker.h"
