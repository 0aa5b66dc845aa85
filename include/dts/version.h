/* The version of these headers, for C and C++. The command, the library's file name and the
 * packages all take it from here. */
#ifndef DTS_VERSION_H_
#define DTS_VERSION_H_

#define DTS_VERSION_MAJOR 0
#define DTS_VERSION_MINOR 2
#define DTS_VERSION_PATCH 0
#define DTS_VERSION "0.2.0"

/* As in: #if DTS_VERSION_AT_LEAST(0, 2, 0) */
#define DTS_VERSION_AT_LEAST(major, minor, patch)                                  \
  (DTS_VERSION_MAJOR * 1000000L + DTS_VERSION_MINOR * 1000L + DTS_VERSION_PATCH >= \
   1000000L * (major) + 1000L * (minor) + (patch))

#endif /* DTS_VERSION_H_ */
