cc_library(
    name = "portafilter",
    srcs = ["lib/libportafilter.so.1"],
    hdrs = ["include/portafilter.h"],
    includes = ["include"],
    visibility = ["//visibility:public"],
)
