// A user's or a peer's text as a Boost.JSON value. Boost.JSON would pass invalid UTF-8 on.
#pragma once

#include <boost/json/value.hpp>

#include "tools/cli/text/escape.h"

namespace dts::cli {

inline boost::json::value json_text(std::string_view text) {
  return boost::json::string(plain(text));
}

inline boost::json::value json_text_or_null(std::string_view text) {
  return text.empty() ? nullptr : json_text(text);
}

}  // namespace dts::cli
