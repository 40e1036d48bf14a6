workspace(name = "portafilter")

load("//tools/third_party:repositories.bzl", "portafilter_repositories")

portafilter_repositories()

# Bazel's own files load from these four but use none of their rules here, so
# stand-ins keep the build from needing the network.
[
    local_repository(
        name = name,
        path = "tools/third_party/stubs",
    )
    for name in [
        "bazel_skylib",
        "rules_cc",
        "rules_license",
        "rules_python",
    ]
]
